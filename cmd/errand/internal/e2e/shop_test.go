//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"database/sql"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/testenv"
)

const shopFile = "examples/shop/agent.yaml"

func newShop(t *testing.T) *example {
	testenv.RequireProgram(t, "python3")
	return newExample(t, "shop")
}

func cancelOrder() errandtest.Turn {
	return errandtest.ByStep(
		errandtest.Call("delete_order", `{"order_id": 17}`),
		errandtest.Call("send_email", `{"to": "customer17@example.com", "subject": "订单已取消", "body": "您好，\n.\n订单 17 已取消。"}`),
		echoResults,
	)
}

func (e *example) listOrderIDs() (ids string) {
	db, err := sql.Open("sqlite", filepath.Join(e.dir, "examples/shop/data/shop.db"))
	e.assertNoError(err)
	defer db.Close()
	e.assertNoError(db.QueryRow("SELECT group_concat(id) FROM orders").Scan(&ids))
	return ids
}

// readMail gives a message's recipient, subject and body as a mail program shows them.
func readMail(data []byte) string {
	message, err := mail.ReadMessage(bytes.NewReader(data))
	if err != nil {
		return err.Error()
	}
	subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	if message.Header.Get("Content-Transfer-Encoding") == "quoted-printable" {
		message.Body = quotedprintable.NewReader(message.Body)
	}
	body, _ := io.ReadAll(message.Body)
	return fmt.Sprintf("%s\n%s\n%s", message.Header.Get("To"), subject, bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n")))
}

// startSMTPServer starts a mail server that requires a login, and gives each accepted message before it answers.
func (e *example) startSMTPServer(scheme string) chan string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.assertNoError(err)
	if scheme == "smtps" {
		lender := httptest.NewTLSServer(nil) // of a certificate
		lender.Close()
		e.writeFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
		e.env, listener = append(e.env, "SSL_CERT_FILE="+filepath.Join(e.dir, "ca.pem")), tls.NewListener(listener, lender.TLS)
	}
	e.Cleanup(func() { listener.Close() })
	e.env = append(e.env, "SMTP_URL="+scheme+"://shop:p%2Fw@"+listener.Addr().String(), "SHOP_APPROVER=manager@example.com")
	inbox := make(chan string, 16)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			receiveMail(textproto.NewConn(conn), inbox)
		}
	}()
	return inbox
}

func receiveMail(conn *textproto.Conn, inbox chan<- string) {
	defer conn.Close()
	for reply, known := "220 ready", false; conn.PrintfLine("%s", reply) == nil; {
		line, err := conn.ReadLine()
		switch verb, rest, _ := strings.Cut(line, " "); {
		case err != nil:
			return
		case strings.EqualFold(verb, "EHLO"):
			reply = "250-hello\r\n250 AUTH PLAIN"
		case strings.EqualFold(verb, "QUIT"):
			reply = "221 bye"
		case rest == "PLAIN "+base64.StdEncoding.EncodeToString([]byte("\x00shop\x00p/w")):
			reply, known = "235 welcome", true
		case !known || strings.Contains(rest, "nobody@"):
			reply = "550 no such mailbox"
		case strings.EqualFold(verb, "DATA"):
			_ = conn.PrintfLine("354 go on")
			data, _ := conn.ReadDotBytes()
			inbox <- readMail(data)
			fallthrough
		default:
			reply = "250 ok"
		}
	}
}

func (e *example) assertMailReceived(inbox chan string, expectedParts ...string) {
	e.Helper()
	for deadline := time.Now().Add(time.Minute); len(inbox) == 0 && time.Now().Before(deadline); { // a server notifies in the background
		time.Sleep(20 * time.Millisecond)
	}
	if len(inbox) != 1 {
		e.Fatalf("%d messages came, expected one with %q", len(inbox), expectedParts)
	}
	e.assertContains(<-inbox, expectedParts...)
}

func TestShopPrices(t *testing.T) {
	e := newShop(t)
	model := e.setModelScript(errandtest.ByStep(
		errandtest.Together(
			errandtest.Call("search_products", `{"query": "Laptops", "category": "computers"}`),
			errandtest.Call("search_products", `{"query": "我想买耳机"}`),
			errandtest.Call("get_weather", `{"city": "北京"}`),
		),
		errandtest.Together(errandtest.Call("calculate", `{"expression": "18999 + 1899"}`), errandtest.Call("calculate", `{"expression": "20898 * 0.9"}`)),
		echoResults,
	))
	assertEqual(e.fixture, "the answer", strings.TrimSpace(e.runCommand(0, "laptop").stdout), "20898\n18808.2")
	request := model.Requests()[1]
	assertEqual(e.fixture, "tools", len(request.Tools), 5)
	e.assertContains(request.Messages[2].Text, "Pro 16 laptop", "18999")
	e.assertContains(request.Messages[3].Text, "无线降噪耳机", "1899")
	e.assertContains(request.Messages[4].Text, "北京", "Open-Meteo")
}

func TestShopToolErrors(t *testing.T) {
	e := newShop(t)
	inbox := e.startSMTPServer("smtp")
	// Each call has its own reply, since a failure withdraws the later side effects of the same one.
	model := e.setModelScript(errandtest.ByStep(
		errandtest.Call("refund", `{}`),
		errandtest.Call("get_weather", `{"city": "北京", "unit": "kelvin"}`),
		errandtest.Call("search_products", `{"query": "banana's"}`),
		errandtest.Call("delete_order", `{"order_id": 99}`),
		errandtest.Call("send_email", `{"to": "a@example.com, b@example.com", "subject": "", "body": ""}`),
		errandtest.Call("send_email", `{"to": "nobody@example.com", "subject": "", "body": ""}`),
		echoResults))
	e.runCommand(0, "laptop", "--allow", "delete_order", "send_email")
	var results string
	for _, message := range model.Requests()[len(model.Requests())-1].Messages {
		results += message.Text
	}
	e.assertContains(results, "refund", "fahrenheit", "No product matches", "There is no order 99", "not one plain address", "no such mailbox")
	assertEqual(e.fixture, "mails", len(inbox), 0)
}

func TestShopRateLimitAcrossProcesses(t *testing.T) {
	e := newShop(t)
	// A window of a minute could pass on a loaded machine.
	e.writeFile(shopFile, strings.Replace(e.readFile(shopFile), "rate_limit: 3/m", "rate_limit: 3/h", 1))
	for order, expected := range []string{"deleted", "deleted", "deleted", "again in"} {
		e.setModelScript(errandtest.ByStep(errandtest.Call("delete_order", map[string]int{"order_id": 17 + order}), echoResults))
		e.assertContains(e.runCommand(0, "删除", "--allow", "delete_order").stdout, expected)
	}
	assertEqual(e.fixture, "orders", e.listOrderIDs(), "20")
}

func TestShopApprovals(t *testing.T) {
	e := newShop(t)
	inbox, posts := e.startSMTPServer("smtps"), make(chan string, 16)
	e.writeFile(shopFile, strings.Replace(e.readFile(shopFile), "# url:", "url:", 1))
	e.writeFile(".env", "SHOP_WEBHOOK="+e.startServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	})))
	e.setModelScript(cancelOrder())

	e.runCommand(3, "删除")
	session := e.listApprovals()[0].Session
	e.assertMailReceived(inbox, "manager@example.com\nApprove delete_order?", "cannot be restored", "errand approve "+session)
	e.assertMailReceived(posts, "delete_order", session)

	e.runErrand(3, "approve", session)
	assertEqual(e.fixture, "orders", e.listOrderIDs(), "18,19,20")
	e.assertMailReceived(inbox, "Approve send_email?", "cannot be taken back", "订单已取消")

	e.assertContains(e.runErrand(0, "approve", session).stdout, "accepted the email")
	e.assertMailReceived(inbox, "customer17@example.com\n订单已取消\n您好，\n.\n订单 17 已取消。")
}

func TestShopDefaults(t *testing.T) {
	e := newShop(t)
	model := e.setModelScript(cancelOrder())
	e.runCommand(3, "删除")
	session := e.listApprovals()[0].Session
	e.runErrand(3, "deny", session, "--reason", "已经发货")
	e.assertContains(fmt.Sprint(model.Requests()[1].Messages), "已经发货")
	e.assertContains(e.runErrand(0, "approve", session).stdout, "Not sent", "outbox")

	files, _ := filepath.Glob(filepath.Join(e.dir, "examples/shop/data/outbox/*.eml"))
	var outbox string
	for _, file := range files {
		data, err := os.ReadFile(file)
		e.assertNoError(err)
		outbox += readMail(data)
	}
	e.assertContains(outbox, "Approve delete_order?", "Approve send_email?", "订单 17 已取消。")

	e.setModelScript(errandtest.ByStep(errandtest.Call("search_products", `{"query": ""}`), echoResults))
	e.assertContains(e.runCommand(0, "laptop").stdout, "机械键盘")
	assertEqual(e.fixture, "orders", e.listOrderIDs(), "17,18,19,20")
}

// serveShop starts the README's server, and gives a way to call its API and a way to kill it.
func (e *example) serveShop() (call func(method, path, body string) string, kill func()) {
	cmd := e.newCommand("errand", append(strings.Fields(e.findCommand("serve"))[1:], "--listen", "127.0.0.1:0")...)
	stderr, err := cmd.StderrPipe()
	e.assertNoError(err)
	e.assertNoError(cmd.Start())
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	e.Cleanup(kill)
	var link []string
	for lines := bufio.NewScanner(stderr); link == nil; {
		if !lines.Scan() {
			e.Fatal("the server ended without giving its link")
		}
		e.Log(lines.Text())
		link = regexp.MustCompile(`(http://\S+)/#token=(\w+)`).FindStringSubmatch(lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	return func(method, path, body string) string {
		request, err := http.NewRequestWithContext(e.Context(), method, link[1]+path, strings.NewReader(body))
		e.assertNoError(err)
		request.Header = http.Header{"Authorization": {"Bearer " + link[2]}, "Content-Type": {"application/json"}}
		response, err := (&http.Client{Timeout: 2 * time.Minute}).Do(request)
		e.assertNoError(err)
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode >= http.StatusMultipleChoices {
			e.Fatalf("%s %s: %s %s %v", method, path, response.Status, data, err)
		}
		return string(data)
	}, kill
}

func TestShopServer(t *testing.T) {
	e := newShop(t)
	inbox := e.startSMTPServer("smtp")
	e.setModelScript(cancelOrder())
	call, kill := e.serveShop()
	session := decodeJSONLines[struct{ Session string }](e.fixture, call("POST", "/api/sessions", `{"text": "删除订单 17，并通知客户。"}`))[0].Session
	untilItStops := func() string { return call("GET", "/api/sessions/"+session+"/events", "") }
	untilItStops()
	e.assertMailReceived(inbox, "Approve delete_order?", "/#approval="+session+"/1.1")

	e.waitForEmptyOutbox() // otherwise the next server would repeat the notification
	kill()
	call, _ = e.serveShop()
	call("POST", "/api/approvals/"+session+"/1.1", `{"approved": true}`)
	untilItStops()
	assertEqual(e.fixture, "orders", e.listOrderIDs(), "18,19,20")
	e.assertMailReceived(inbox, "Approve send_email?")

	call("POST", "/api/approvals/"+session+"/2.1", `{"approved": true}`)
	e.assertContains(untilItStops(), "accepted the email")
	e.assertMailReceived(inbox, "customer17@example.com\n订单已取消")
}

func (e *example) waitForEmptyOutbox() {
	db, err := sql.Open("sqlite", filepath.Join(e.home, "errand", "errand.db")+"?_busy_timeout=30000")
	e.assertNoError(err)
	defer db.Close()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var unsentCount int
		if e.assertNoError(db.QueryRow("SELECT COUNT(*) FROM errand_notifications").Scan(&unsentCount)); unsentCount == 0 {
			return
		}
		if time.Now().After(deadline) {
			e.Fatalf("the outbox still has %d notifications", unsentCount)
		}
	}
}
