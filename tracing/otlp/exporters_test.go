package otlp

import "testing"

func TestExporterList(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "console, otlp")
	provider, err := FromEnv(t.Context())
	if err != nil || provider == nil {
		t.Fatalf("got %v and %v", provider, err)
	}
	_ = provider.Shutdown(t.Context()) // it has no spans to send
}
