package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

func TestPublicAddresses(t *testing.T) {
	for expected, addresses := range map[bool]string{
		true: "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808",
		false: "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 198.18.0.1 " +
			"224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPublicAddress(netip.MustParseAddr(address)) != expected {
				t.Errorf("public(%s) is not %v", address, expected)
			}
		}
	}
}

// startServer starts a server that counts its requests, and redirects those that ask for it.
func startServer(t *testing.T) (*url.URL, *atomic.Int32) {
	var requestCount atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
		}
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(server.Close)
	u, _ := url.Parse(server.URL)
	return u, &requestCount
}

func getJSON(t *testing.T, client *http.Client, address string) error {
	return Request{URL: address}.Decode(t.Context(), client, new(any))
}

func isBlockedAddress(err error) bool {
	_, ok := errors.AsType[blockedAddressError](err)
	return ok
}

func TestAllowedHosts(t *testing.T) {
	site, requestCount := startServer(t)
	other, _ := startServer(t)
	byName := "http://localhost:" + site.Port()
	for _, c := range []struct {
		allowed, address string
		reached          bool
	}{
		{"", site.String(), false}, {"", byName, false}, {other.Host, site.String(), false}, {"localhost", site.String(), false},
		{"127.0.0.1", site.String(), true}, {site.Host, site.String(), true}, {site.String() + "/", site.String(), true},
		{"127.0.0.0/8", site.String(), true}, {"LocalHost", byName, true},
	} {
		client, err := Public(strings.Fields(c.allowed))
		if err != nil {
			t.Fatal(err)
		}
		requestCount.Store(0)
		if err := getJSON(t, client, c.address); (requestCount.Load() == 1) != c.reached || isBlockedAddress(err) == c.reached {
			t.Errorf("%+v: %d requests, %v", c, requestCount.Load(), err)
		}
	}
}

func TestRedirects(t *testing.T) {
	site, _ := startServer(t)
	other, requestCount := startServer(t)
	client, _ := Public([]string{site.Host})
	if err := getJSON(t, client, site.String()+"?to="+other.String()); !isBlockedAddress(err) {
		t.Errorf("to a private address: %v", err)
	}
	if err := getJSON(t, client, site.String()+"/loop"); err == nil || !strings.Contains(err.Error(), "10 times") {
		t.Errorf("in a loop: %v", err)
	}
	err := getJSON(t, Service(), site.String()+"?key=secret&to=http://localhost:"+other.Port())
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("of a service to another host: %v", err)
	}
	if requestCount.Load() != 0 {
		t.Error("a redirect was followed")
	}
}

func TestBadAllowedHosts(t *testing.T) {
	for _, entry := range []string{"", "*", "a,b", "a b", "host:port"} {
		if _, err := Public([]string{entry}); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

// newProxiedGuard makes a guard that sends everything to a proxy, and looks names up in a table.
func newProxiedGuard(proxy *url.URL, allowed ...string) *guardTransport {
	policy, _ := newAddressPolicy(allowed)
	g := newGuardTransport(policy, http.ProxyURL(proxy))
	g.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		publicAddr, privateAddr := netip.MustParseAddr("8.8.8.8"), netip.MustParseAddr("127.0.0.1")
		if addrs, ok := map[string][]netip.Addr{"open.test": {publicAddr}, "closed.test": {privateAddr}, "both.test": {publicAddr, privateAddr}}[host]; ok {
			return addrs, nil
		}
		return nil, errors.New("no such host")
	}
	return g
}

func TestCheckForProxy(t *testing.T) {
	for expected, hosts := range map[bool]string{
		true:  "open.test unknown.test 8.8.8.8 例子.中国",
		false: "closed.test CLOSED.test. both.test 10.0.0.1 [::1] １２７.０.０.１ 127.1 2130706433 0x7f.0x1 intranet a.localhost db.internal printer.local.",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if err := newProxiedGuard(nil).checkForProxy(t.Context(), canonicalHost(&url.URL{Host: host})); (err == nil) != expected {
				t.Errorf("%s: %v", host, err)
			}
		}
	}
}

func TestProxiedRequests(t *testing.T) {
	proxy, requestCount := startServer(t)
	client := &http.Client{Transport: newProxiedGuard(proxy, "both.test")}
	for address, expected := range map[string]int32{"http://open.test": 1, "http://both.test": 1, "http://closed.test": 0, proxy.String(): 0} {
		requestCount.Store(0)
		if err := getJSON(t, client, address); requestCount.Load() != expected || isBlockedAddress(err) != (expected == 0) {
			t.Errorf("%s: %d requests, %v", address, requestCount.Load(), err)
		}
	}
	if err := getJSON(t, client, "http://open.test?to=http://closed.test"); !isBlockedAddress(err) {
		t.Errorf("after a redirect: %v", err)
	}
}
