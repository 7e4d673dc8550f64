// Package otlp sends spans to the collector that the standard OTEL_* variables name.
// It speaks OTLP with net/http alone, because the stock exporters' protobuf and gRPC packages add to the size and
// the start of every program that links them, whether it traces or not.
package otlp

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

const (
	prefix = "OTEL_EXPORTER_OTLP_"

	protocolProtobuf = "http/protobuf"
	protocolJSON     = "http/json"
	protocolGRPC     = "grpc"
)

// FromEnv returns a provider, or nil if the environment does not ask for traces. The attributes, such as service.name,
// describe the program where the environment does not. Call the provider's Shutdown to send the last spans.
func FromEnv(ctx context.Context, attributes ...attribute.KeyValue) (*sdk.TracerProvider, error) {
	chosen := strings.ToLower(readEnv("OTEL_TRACES_EXPORTER"))
	switch {
	case strings.EqualFold(readEnv("OTEL_SDK_DISABLED"), "true"), chosen == "none", chosen == "" && readSetting("ENDPOINT") == "":
		return nil, nil
	case chosen != "" && !slices.Contains(strings.Fields(strings.ReplaceAll(chosen, ",", " ")), "otlp"): // it may be a list
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: use otlp or none", chosen)
	}
	e, err := newExporter()
	if err != nil {
		return nil, err
	}
	serviceResource, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(attributes...), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return sdk.NewTracerProvider(sdk.WithBatcher(e), sdk.WithResource(serviceResource)), nil
}

func readEnv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// readSetting prefers the variable for traces to that for all signals.
func readSetting(name string) string {
	return cmp.Or(readEnv(prefix+"TRACES_"+name), readEnv(prefix+name))
}

func newExporter() (_ *exporter, err error) {
	e := &exporter{protocol: strings.ToLower(cmp.Or(readSetting("PROTOCOL"), protocolProtobuf)), gzip: strings.EqualFold(readSetting("COMPRESSION"), "gzip")}
	if e.protocol != protocolProtobuf && e.protocol != protocolJSON && e.protocol != protocolGRPC {
		return nil, fmt.Errorf("%sPROTOCOL is %q: use %s, %s or %s", prefix, e.protocol, protocolProtobuf, protocolJSON, protocolGRPC)
	}
	milliseconds, err := strconv.ParseUint(cmp.Or(readSetting("TIMEOUT"), "10000"), 10, 31)
	if err != nil {
		return nil, errors.New(prefix + "TIMEOUT must be a whole number of milliseconds")
	}
	e.timeout = time.Duration(milliseconds) * time.Millisecond
	if e.url, err = parseEndpoint(e.protocol); err != nil {
		return nil, err
	}
	if e.headers, err = parseHeaders(); err != nil {
		return nil, err
	}
	e.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}
	if e.protocol == protocolGRPC {
		e.transport.Protocols = new(http.Protocols)
		e.transport.Protocols.SetHTTP2(true)
		e.transport.Protocols.SetUnencryptedHTTP2(true)
	}
	e.transport.TLSClientConfig, err = loadTLSConfig()
	return e, err
}

func parseEndpoint(protocol string) (*url.URL, error) {
	rawURL, port, path := readSetting("ENDPOINT"), "4318", "v1/traces"
	if protocol == protocolGRPC {
		port, path = "4317", "opentelemetry.proto.collector.trace.v1.TraceService/Export"
	}
	switch {
	case rawURL == "":
		rawURL = "http://localhost:" + port
	case protocol != protocolGRPC || strings.Contains(rawURL, "://"):
	case strings.EqualFold(readSetting("INSECURE"), "true"):
		rawURL = "http://" + rawURL
	default:
		rawURL = "https://" + rawURL
	}
	parsed, err := url.Parse(rawURL)
	switch {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return nil, errors.New(prefix + "ENDPOINT must be a URL that begins with http:// or https://")
	case protocol == protocolGRPC:
		parsed.Path = "/" + path
	case readEnv(prefix+"TRACES_ENDPOINT") == "":
		parsed.Path = strings.TrimRight(parsed.Path, "/") + "/" + path
	}
	return parsed, nil
}

// parseHeaders quotes nothing in its error, since they hold keys.
func parseHeaders() (http.Header, error) {
	header := http.Header{}
	for pair := range strings.FieldsFuncSeq(readSetting("HEADERS"), func(r rune) bool { return r == ',' }) {
		name, encoded, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !found || err != nil {
			return nil, errors.New(prefix + "HEADERS must be written as name=value,name=value, with %25 for a percent sign")
		}
		header.Set(strings.TrimSpace(name), value)
	}
	return header, nil
}

func loadTLSConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if path := readSetting("CERTIFICATE"); path != "" {
		pem, err := os.ReadFile(path)
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%sCERTIFICATE: %w", prefix, cmp.Or(err, errors.New("the file has no PEM certificate")))
		}
	}
	if path := readSetting("CLIENT_CERTIFICATE"); path != "" {
		pair, err := tls.LoadX509KeyPair(path, readSetting("CLIENT_KEY"))
		if err != nil {
			return nil, fmt.Errorf("%sCLIENT_CERTIFICATE and CLIENT_KEY: %w", prefix, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
