package fetch

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/idna"
)

// reservedPrefixes lists the special-purpose ranges of IANA, beyond the ranges that netip knows, and Azure's host address.
const reservedPrefixes = "0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 " +
	"203.0.113.0/24 240.0.0.0/4 168.63.129.16/32 2001::/23 2001:db8::/32 2002::/16 3fff::/20"

// isPublicAddress reports whether an address is globally routable.
func isPublicAddress(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // NAT64 passes it on to the IPv4 address within
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if !addr.IsGlobalUnicast() || addr.IsPrivate() || addr.Is6() && !netip.MustParsePrefix("2000::/3").Contains(addr) {
		return false
	}
	return !slices.ContainsFunc(strings.Fields(reservedPrefixes), func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
}

// isPublicName reports whether a name can be a public DNS name. A last label that
// starts with a digit makes it a number, such as 127.1 or 0x7f.1, which a proxy would read as an address.
func isPublicName(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	top := name[dot+1:]
	private := strings.Fields("localhost localdomain local internal intranet private corp home lan arpa svc")
	return dot > 0 && top >= "a" && top[0] <= 'z' && !slices.Contains(private, top)
}

// canonicalHost returns a URL's host in lower-case ASCII, without a trailing dot.
func canonicalHost(u *url.URL) string {
	host := strings.ToLower(u.Hostname())
	if ascii, err := idna.Lookup.ToASCII(host); err == nil {
		host = ascii
	}
	return strings.TrimSuffix(host, ".")
}

func effectivePort(u *url.URL) string {
	if u.Port() != "" {
		return u.Port()
	}
	return map[string]string{"http": "80", "https": "443"}[u.Scheme]
}

// Origin is a URL's host and port, as an entry among allowed hosts.
func Origin(u *url.URL) string { return net.JoinHostPort(canonicalHost(u), effectivePort(u)) }

// An addressPolicy allows public addresses, and the private hosts and ranges that the user listed.
type addressPolicy struct {
	hosts  []*url.URL
	ranges []netip.Prefix
}

// newAddressPolicy reads entries that are each a name, an address or a URL, with or without a port, or a range.
func newAddressPolicy(allowed []string) (addressPolicy, error) {
	var r addressPolicy
	for _, entry := range allowed {
		text := strings.TrimSpace(entry)
		if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
			r.ranges = append(r.ranges, netip.PrefixFrom(addr, addr.BitLen()))
			continue
		}
		if prefix, err := netip.ParsePrefix(text); err == nil {
			r.ranges = append(r.ranges, prefix)
			continue
		}
		if !strings.Contains(text, "://") {
			text = "//" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || strings.ContainsAny(u.Host, "*,") {
			return addressPolicy{}, fmt.Errorf("allowed host %q: write a name, an address, host:port, or a range such as 10.0.0.0/8", entry)
		}
		r.hosts = append(r.hosts, u)
	}
	return r, nil
}

func (r addressPolicy) allowsHost(u *url.URL) bool {
	return slices.ContainsFunc(r.hosts, func(host *url.URL) bool {
		return canonicalHost(host) == canonicalHost(u) && (effectivePort(host) == "" || effectivePort(host) == effectivePort(u))
	})
}

func (r addressPolicy) checkAddress(addr netip.Addr) error {
	addr = addr.Unmap().WithZone("")
	if isPublicAddress(addr) || slices.ContainsFunc(r.ranges, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return nil
	}
	return blockedAddressError(addr.String())
}

// A blockedAddressError is the host or address that an addressPolicy rejected.
type blockedAddressError string

func (r blockedAddressError) Error() string {
	return "refused: " + string(r) + " is not a public address; the user can allow it with --allow-host"
}
