package page_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/errand/errand/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A browserTab drives headless Chromium with real input events.
type browserTab struct {
	*testing.T
	ctx context.Context
}

func launchBrowser(t *testing.T) context.Context {
	program, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Missing(t, "chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// Headless, it has no mouse unless it is told so.
		chromedp.Flag("blink-settings", "primaryPointerType=4,availablePointerTypes=4"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	return ctx
}

func (b browserTab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func (b browserTab) open(url string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

func (b browserTab) eval(expression string) string {
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String("+expression+"))()", chromedp.EvalAwaitPromise))
	if err != nil {
		return err.Error()
	}
	return value
}

func (b browserTab) waitForValue(expression, expected string) {
	b.Helper()
	for limit := time.Now().Add(time.Minute); b.eval(expression) != expected; time.Sleep(30 * time.Millisecond) {
		if time.Now().After(limit) {
			b.Fatalf("%s is %q, expected %q. The page says:\n%s", expression, b.eval(expression), expected, b.eval("document.body.innerText"))
		}
	}
}

func queryVisible(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility())", selector)
}

// waitForText waits for a visible element with the text.
func (b browserTab) waitForText(selector, text string) {
	b.Helper()
	b.waitForValue(fmt.Sprintf("%s.some(e => e.innerText.includes(%q))", queryVisible(selector), text), "true")
}

func (b browserTab) waitForCount(selector string, n int) {
	b.Helper()
	b.waitForValue(queryVisible(selector)+".length", strconv.Itoa(n))
}

func (b browserTab) click(selector string) {
	b.Helper()
	b.waitForText(selector, "")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b browserTab) typeText(selector, text string) {
	b.Helper()
	b.waitForText(selector, "")
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(text))
}

func (b browserTab) setColorScheme(name string) {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}}
	must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))
}

// saveScreenshot saves a screenshot in the directory ERRAND_TEST_SCREENSHOTS, if that is set.
func (b browserTab) saveScreenshot(name string) {
	if dir := os.Getenv("ERRAND_TEST_SCREENSHOTS"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name+".png"), must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot())), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}
