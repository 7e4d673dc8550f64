package mcp

import (
	"strings"
	"testing"

	"github.com/errand/errand"
)

func TestAsksForCredentialByName(t *testing.T) {
	for expected, names := range map[bool]string{
		true: "password newPassword db.password PASSWORD2 password_confirmation passphrase api_key apiKey APIKey openai_api_key apikey x-api-key " +
			"token github_token accessToken OAuthToken client_secret aws_secret_access_key private_key otp mfa_code 2fa_code pin " +
			"card_number creditCard cvv cvv2 seed_phrase credentials 密码 数据库密码 Passwort пароль",
		false: "token_count max_tokens tokenizer keyword keywords key primary_key public_key sort_key api_key_name access_key_id page_token " +
			"nextPageToken from_token token_symbol password_length password_hint secret_name secretary passenger passport_country " +
			"shipping pinned gpio_pin pin_code postal_code code card_title credentials_file username email 关键词",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := (&formField{Type: "string", param: errand.Param{Name: name}}).asksForCredential("Fill in the form."); got != expected {
				t.Errorf("%s: got %v, expected %v", name, got, expected)
			}
		}
	}
}

func TestAsksForCredentialBySchemaAndMessage(t *testing.T) {
	for _, test := range []struct {
		name, schema, description, message string
		expected                           bool
	}{
		{"a", `{"type":"string","title":"Password (optional)"}`, "", "", true},
		{"a", `{"type":"string","title":"API key for the CRM"}`, "", "", true},
		{"a", `{"type":"string","format":"password"}`, "", "", true},
		{"a", `{"type":"string","writeOnly":true}`, "", "", true},
		{"cvc", `{"type":"integer"}`, "", "", true},
		{"key", `{"type":"string"}`, "Your OpenAI API key.", "", true},
		{"value", `{"type":"string"}`, "", "Access is restricted. Please enter your GitHub token to continue:", true},
		{"value", `{"type":"string"}`, "", "Enter a name for the new API key.", false},
		{"a", `{"type":"string","title":"Name of the secret"}`, "", "", false},
		{"email", `{"type":"string"}`, "Not your password.", "Reset your password.", false},
		{"reset_password", `{"type":"boolean"}`, "", "", false},
		{"token", `{"type":"string","enum":["ETH","USDC"]}`, "", "", false},
		{"max_token", `{"type":"integer"}`, "", "", false},
	} {
		field, err := parseField(errand.Param{Name: test.name, Description: test.description}, []byte(test.schema))
		if err != nil {
			t.Fatal(err)
		}
		if got := field.asksForCredential(test.message); got != test.expected {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
