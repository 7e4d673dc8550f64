package mcp

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// labelPatterns classify the labels of form fields. Except for the first two, they match lower-case words separated by spaces.
type labelPatterns struct {
	wordBoundary, clauseBoundary *regexp.Regexp
	// modifier is what follows the head noun of a phrase, as in "name of the key" and "password confirmation".
	modifier *regexp.Regexp
	// credential matches a phrase whose head noun is a credential.
	credential *regexp.Regexp
	// ambiguous matches a head noun that is a credential unless the field is numeric or ordinary matches too.
	ambiguous, ordinary *regexp.Regexp
	// generic matches the name of a field that only its description or the form's message explains.
	generic *regexp.Regexp
}

var loadLabelPatterns = sync.OnceValue(func() labelPatterns {
	return labelPatterns{
		wordBoundary:   regexp.MustCompile(`(\p{Ll})(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll})|[^\p{L}\p{M}\p{N}]`),
		clauseBoundary: regexp.MustCompile(`[.,:;!?()\n。，：；！？（）]`),
		modifier:       regexp.MustCompile(`(?:^| )(?:for|to|of|from|on|that|which|used)(?: .*)?$|(?: (?:confirm|confirmation|again|repeat|value|here|below))*[ 0-9]*$`),
		credential: regexp.MustCompile(`(?:(?:^| )(?:pass ?(?:word|phrase|code)|passwd|pwd|credentials?|` +
			`(?:api|access|secret|private|signing|encryption|license|master) ?keys?|(?:api|access|auth|refresh|bearer) ?token|client ?secret|` +
			`t?otp|(?:t?otp|2fa|mfa|one time|two factor|verification|authentication|security|recovery|backup) code|(?:seed|recovery) phrase|` +
			`(?:card|cc) ?number|(?:credit|debit) ?card|cvv|cvc|passwort|mot de passe|contraseña|senha|пароль)|` +
			`密码|密碼|口令|密钥|私钥|令牌|验证码|パスワード|비밀번호)$`),
		ambiguous: regexp.MustCompile(`(?:^| )(?:token|secret|pin)$`),
		ordinary: regexp.MustCompile(`(?:^| )(?:(?:page|next|pagination|continuation|cursor|sync|resume|idempotency|design|color|stop|eos|pad|` +
			`source|target|input|output) token|(?:gpio|input|output|led|map|version) pin)$`),
		generic: regexp.MustCompile(`^(?:value|answer|response|input|text|key|code|pass|auth)$`),
	}
})

// extractHeadPhrase returns the lower-case words of a label or an identifier, up to its head noun.
func (p labelPatterns) extractHeadPhrase(label string) string {
	words := strings.Fields(strings.ToLower(p.wordBoundary.ReplaceAllString(label, "$1$3 $2$4")))
	return p.modifier.ReplaceAllString(strings.Join(words, " "), "")
}

// asksForCredential reports whether the field asks for a secret that grants access or authorizes a payment, which MCP forbids
// in a form. It goes by the head noun of a label, so api_key is a credential and api_key_name is not. message is that of the form.
func (f *formField) asksForCredential(message string) bool {
	if f.Type == "boolean" || len(f.listChoices()) > 0 {
		return false
	}
	if f.Format == "password" || f.WriteOnly {
		return true
	}
	patterns := loadLabelPatterns()
	labels := []string{f.param.Name, patterns.clauseBoundary.Split(f.Title+"\n", 2)[0]}
	if patterns.generic.MatchString(patterns.extractHeadPhrase(f.param.Name)) {
		labels = append(labels, patterns.clauseBoundary.Split(f.param.Description+"\n"+message, -1)...)
	}
	isNumeric := f.Type == "integer" || f.Type == "number"
	return slices.ContainsFunc(labels, func(label string) bool {
		phrase := patterns.extractHeadPhrase(label)
		return patterns.credential.MatchString(phrase) || !isNumeric && patterns.ambiguous.MatchString(phrase) && !patterns.ordinary.MatchString(phrase)
	})
}
