package weather

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand"
)

func serveOpenMeteo(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	switch r.URL.Path + " " + query.Get("name") + query.Get("latitude") + " " + query.Get("language") {
	case "/v1/search 武汉 zh":
		fmt.Fprint(w, `{"results":[{"name":"武汉","admin1":"湖北","country":"中国","latitude":30.58333,"longitude":114.26667}]}`)
	case "/v1/search Paris en":
		fmt.Fprint(w, `{"results":[{"name":"Paris","country":"France","country_code":"FR","latitude":48},
			{"name":"Paris","admin1":"Texas","country":"United States","country_code":"US","latitude":33}]}`)
	case "/v1/search Busy en":
		http.Error(w, `{"error":true,"reason":"Daily API request limit exceeded."}`, http.StatusTooManyRequests)
	default:
		now := map[string]float64{"celsius": 0, "fahrenheit": 32}[query.Get("temperature_unit")]
		fmt.Fprintf(w, `{"current":{"time":"2026-01-02T09:15","temperature_2m":%v,"apparent_temperature":-2.5,"relative_humidity_2m":80,"weather_code":3,"wind_speed_10m":7.2},
			"daily":{"time":["2026-01-02","2026-01-03"],"weather_code":[0,73],"temperature_2m_min":[-1,-3],"temperature_2m_max":[6.5,2],"precipitation_probability_max":[null,90]}}`, now)
	}
}

func callTool(t *testing.T, args string) (errand.Output, error) {
	server := httptest.NewServer(http.HandlerFunc(serveOpenMeteo))
	defer server.Close()
	tool := Tool(Config{Getenv: func(name string) string { return map[string]string{"OPEN_METEO_URL": server.URL}[name] }})
	out, err := tool.Run(t.Context(), json.RawMessage(args))
	return out.(errand.Output), err
}

func TestReport(t *testing.T) {
	out, err := callTool(t, `{"city":"武汉"}`)
	expected := `武汉, 湖北, 中国
Now (2026-01-02T09:15 local time): overcast, 0°C, feels like -2.5°C, humidity 80%, wind 7.2 km/h
Today, Fri 2026-01-02: clear, low -1°C, high 6.5°C
Tomorrow, Sat 2026-01-03: snow, low -3°C, high 2°C, precipitation 90%
Source: Open-Meteo.com`
	if out.Text != expected || err != nil {
		t.Errorf("got %s, %v", out.Text, err)
	}
	if day := `{"date":"2026-01-02","conditions":"clear","low":-1,"high":6.5,"precipitation_chance":null}`; !strings.Contains(string(out.Value), day) {
		t.Errorf("got %s", out.Value)
	}
}

func TestLocationsAndUnits(t *testing.T) {
	for args, expected := range map[string]string{
		`{"city":"武汉市"}`:                       "武汉, 湖北",
		`{"city":"Paris"}`:                     "Paris, France\nNow",
		`{"city":"Paris，TX, USA"}`:             "Paris, Texas, United States\nNow",
		`{"city":"Paris","unit":"fahrenheit"}`: "overcast, 32°F",
		`{"city":"Paris, Italy"}`:              `found in "Italy"; there are: Paris, France;`,
		`{"city":"Nowhere"}`:                   `no city called "Nowhere"`,
		`{"city":" "}`:                         "2 to 100",
		`{"city":"Busy"}`:                      "limit exceeded",
	} {
		if out, err := callTool(t, args); !strings.Contains(fmt.Sprint(out.Text, err), expected) {
			t.Errorf("%s: got %s, %v; expected %q", args, out.Text, err, expected)
		}
	}
}

type failingTransport struct{ requestedURL string }

func (o *failingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	o.requestedURL = r.URL.String()
	return nil, errors.New("offline")
}

func TestAPIKeyRedaction(t *testing.T) {
	network := new(failingTransport)
	tool := Tool(Config{Client: &http.Client{Transport: network}, Getenv: func(name string) string {
		return map[string]string{"OPEN_METEO_API_KEY": "secret"}[name]
	}})
	_, err := tool.Run(t.Context(), json.RawMessage(`{"city":"Paris"}`))
	if !strings.HasPrefix(network.requestedURL, "https://customer-geocoding-api.open-meteo.com/v1/search?apikey=secret") || err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("asked %s, got %v", network.requestedURL, err)
	}
}
