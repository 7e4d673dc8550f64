package page_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestApprovalCards(t *testing.T) {
	b := browserTab{t, launchBrowser(t)}
	b.do(chromedp.EmulateViewport(1200, 1300))
	tool := errand.Func("set_price", "Set the price of a product.", func(context.Context, struct{ Price int }) (string, error) { return "set", nil })
	tool.Level, tool.RateLimit = errand.Write, &errand.Rate{Calls: 1, Per: time.Hour}
	tool.Preview = func(context.Context, json.RawMessage) string {
		return "--- a/价格.csv\n+++ b/价格.csv\n@@ -1,2 +1,2 @@\n name,price\n-<b>tea</b>,4\n+<b>tea</b>,5\u200b\n"
	}
	call := func(price int) errandtest.Turn { return errandtest.Call("set_price", map[string]int{"Price": price}) }
	url := b.startServer(&errand.Agent{
		Model: errandtest.Script(errandtest.Together(call(5), call(6), call(7))), Tools: []errand.Tool{tool},
		Notify: func(context.Context, errand.Approval) error { return errors.New("mail is down") },
	}, nil).URL
	b.sendTask(url, "ann", "Raise the prices")
	b.waitForText(".unsent", "mail is down")
	chat := b.eval("location.hash")

	b.open(url + "/#token=lee")
	b.waitForText(".group > p", "These 3 requests belong to one step")
	b.waitForCount(".unsent", 3)
	b.waitForText(".requester", "Requested by ann")
	b.waitForText(".preview .added", "<b>tea</b>,5U+200B")
	b.eval(`document.querySelector(".approve").dispatchEvent(new MouseEvent("click", {detail: 2}))`)
	b.waitForValue(`document.querySelector(".controls").ariaBusy`, "null")
	b.waitForCount(".approval[data-status=waiting]", 3)

	b.click(".changed summary")
	edit := func(args string) {
		b.eval(`document.querySelector(".changed textarea").value = ""`)
		b.typeText(".changed textarea", args)
		b.typeText(".approve", "\r")
	}
	edit(`{"Price": "high"}`)
	b.waitForText(".error", "invalid decision")
	b.saveScreenshot("cards-editing")
	edit(`{"Price": 9}`)
	b.waitForText(".approval[data-outcome=executed] .changed", "9")
	b.typeText(".approve", "\r")
	b.waitForText(".execution", "Queued by the rate limit until")

	// Another approver decides just before this one, with no refresh in between.
	b.eval(`(await import("./api.js")).setToken("operator")`)
	b.eval(`await (async (button) => {
		await (await import("./api.js")).post("api/approvals/` + chat[len("#session="):] + `/1.3", {approved: false});
		button.click();
	})(document.querySelector(".approve"))`)
	b.waitForText(".error", "operator decided first")
	b.do(chromedp.EmulateViewport(390, 1700))
	b.saveScreenshot("cards-phone")
	b.waitForValue("document.querySelector('.scroll').scrollWidth <= innerWidth", "true")

	b.open(url + "/" + chat)
	b.waitForText(".turn .approval[data-outcome=executed] .arguments", "5")
	b.click("#stop")
	b.waitForText(".approval[data-outcome=withdrawn]", "Approved by lee")
	b.waitForText(".call[data-state=withdrawn]", "withdrawn")
}
