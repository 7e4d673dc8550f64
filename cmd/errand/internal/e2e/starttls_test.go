//go:build unix

package e2e

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/testenv"
)

// startSTARTTLSServer starts aiosmtpd with the certificate in server.pem, and returns a function that reads the accepted messages.
func (e *example) startSTARTTLSServer() (readMessages func() string) {
	python := os.Getenv("ERRAND_TEST_PYTHON")
	if exec.Command(python, "-c", "import aiosmtpd").Run() != nil {
		testenv.Missing(e, "ERRAND_TEST_PYTHON does not name a Python with aiosmtpd")
	}
	source := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	e.assertNoError(err)
	e.writeFile("server.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	maildir := filepath.Join(e.TempDir(), "maildir")
	cmd := exec.CommandContext(e.Context(), python, "testdata/smtp_server.py", filepath.Join(e.dir, "server.pem"), maildir)
	stdout, err := cmd.StdoutPipe()
	e.assertNoError(err)
	e.assertNoError(cmd.Start())
	e.Cleanup(func() { _ = cmd.Wait() })
	port, err := bufio.NewReader(stdout).ReadString('\n')
	e.assertNoError(err)
	e.env = append(e.env, "SMTP_URL=smtp://shop:p%2Fw@127.0.0.1:"+strings.TrimSpace(port), "SHOP_APPROVER=manager@example.com")
	return func() (messages string) {
		paths, _ := filepath.Glob(filepath.Join(maildir, "new", "*"))
		for _, path := range paths {
			data, err := os.ReadFile(path)
			e.assertNoError(err)
			messages += readMail(data)
		}
		return messages
	}
}

func TestShopMailSTARTTLS(t *testing.T) {
	e := newShop(t)
	readMessages := e.startSTARTTLSServer()
	e.setModelScript(cancelOrder())
	e.assertContains(e.runCommand(3, "删除").stderr, "CERTIFICATE_VERIFY_FAILED")
	assertEqual(e.fixture, "the mail sent to an untrusted server", readMessages(), "")

	e.env = append(e.env, "SSL_CERT_FILE="+filepath.Join(e.dir, "server.pem"))
	session := e.listApprovals()[0].Session
	e.runErrand(3, "approve", session)
	e.runErrand(0, "approve", session)
	e.assertContains(readMessages(), "manager@example.com\nApprove send_email?", "customer17@example.com\n订单已取消\n您好，\n.\n订单 17 已取消。")
}
