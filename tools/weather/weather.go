// Package weather has the tool get_weather, which asks Open-Meteo. Its data is under CC BY 4.0,
// and without a key its terms allow non-commercial use only.
package weather

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/fetch"
	"github.com/errand/errand/internal/language"
	"github.com/errand/errand/internal/lenientjson"
)

// Config sets up the tool. Its zero value is ready for use.
type Config struct {
	// Getenv gives OPEN_METEO_API_KEY, and OPEN_METEO_URL for a server of one's own. Nil means os.Getenv.
	Getenv func(name string) string
	// Client, if set, makes the requests.
	Client *http.Client
}

const maxCityChars = 100

type service struct {
	client                   *http.Client
	geocoding, forecast, key string
}

type input struct {
	City string `json:"city"`
	Unit string `json:"unit,omitempty" enum:"celsius,fahrenheit"`
}

// Tool returns get_weather(city, unit?).
func Tool(config Config) errand.Tool {
	if config.Getenv == nil {
		config.Getenv = os.Getenv
	}
	s := service{client: cmp.Or(config.Client, fetch.Service())}
	hostPrefix := ""
	if baseURL := strings.TrimRight(config.Getenv("OPEN_METEO_URL"), "/ "); baseURL != "" {
		s.geocoding, s.forecast = baseURL, baseURL
	} else {
		if s.key = config.Getenv("OPEN_METEO_API_KEY"); s.key != "" {
			hostPrefix = "customer-"
		}
		s.geocoding, s.forecast = "https://"+hostPrefix+"geocoding-api.open-meteo.com", "https://"+hostPrefix+"api.open-meteo.com"
	}
	tool := errand.Func("get_weather", "The weather in a city, now and for the next days.", s.run)
	tool.Level, tool.Timeout = errand.Read, 30*time.Second
	tool.Returns = "{'temperature': float, 'conditions': str, 'days': list[{'date': str, 'conditions': str, 'low': float, 'high': float}]}"
	return tool
}

func (s service) run(ctx context.Context, in input) (errand.Output, error) {
	found, err := s.geocode(ctx, in.City)
	if err != nil {
		return errand.Output{}, err
	}
	report, err := s.fetchReport(ctx, found, cmp.Or(in.Unit, "celsius"))
	if err != nil {
		return errand.Output{}, err
	}
	value, err := lenientjson.Marshal(report)
	return errand.Output{Text: report.String(), Value: value}, err
}

func (s service) getJSON(ctx context.Context, endpointURL string, query url.Values, out any) error {
	if s.key != "" {
		query.Set("apikey", s.key)
	}
	return fetch.Request{URL: endpointURL + "?" + query.Encode()}.Decode(ctx, s.client, out)
}

type location struct {
	Name, Country       string
	Region              string `json:"admin1"`
	CountryCode         string `json:"country_code"`
	Latitude, Longitude float64
}

func (p location) String() string {
	parts := slices.DeleteFunc([]string{p.Name, p.Region, p.Country}, func(part string) bool { return part == "" })
	return strings.Join(slices.Compact(parts), ", ")
}

// geocode finds a city, which may be followed by a comma and its region or country.
func (s service) geocode(ctx context.Context, city string) (location, error) {
	city = strings.TrimSpace(width.Fold.String(city))
	if n := utf8.RuneCountInString(city); n < 2 || n > maxCityChars {
		return location{}, fmt.Errorf("give a city's name of 2 to %d characters", maxCityChars)
	}
	language := language.Language(city)
	locations, err := s.searchLocations(ctx, city, language)
	if err == nil && len(locations) == 0 && language == "zh" {
		// Chinese cities are listed some with the word for city, and some without.
		other, cut := strings.CutSuffix(city, "市")
		if !cut {
			other += "市"
		}
		locations, err = s.searchLocations(ctx, other, language)
	}
	if err != nil {
		return location{}, err
	}
	if len(locations) > 0 {
		return locations[0], nil
	}
	if name, _, qualified := strings.Cut(city, ","); qualified {
		return s.geocodeInRegion(ctx, name, strings.TrimSpace(city[strings.LastIndexByte(city, ',')+1:]), language)
	}
	return location{}, fmt.Errorf("no city called %q was found: try its English name", city)
}

// geocodeInRegion filters by region locally, for a spelling of region that the service does not match. It never picks a city elsewhere.
func (s service) geocodeInRegion(ctx context.Context, name, region, language string) (location, error) {
	locations, err := s.searchLocations(ctx, strings.TrimSpace(name), language)
	if err != nil {
		return location{}, err
	}
	region = cmp.Or(map[string]string{"USA": "US", "UK": "GB", "UAE": "AE"}[strings.ToUpper(region)], region)
	var others []string
	for _, p := range locations {
		if strings.EqualFold(region, p.Country) || strings.EqualFold(region, p.Region) || strings.EqualFold(region, p.CountryCode) && len(region) == 2 {
			return p, nil
		}
		others = append(others, p.String())
	}
	message := fmt.Sprintf("no city called %q was found in %q", name, region)
	if others != nil {
		message += "; there are: " + strings.Join(others[:min(len(others), 5)], "; ")
	}
	return location{}, errors.New(message)
}

func (s service) searchLocations(ctx context.Context, name, language string) ([]location, error) {
	var response struct{ Results []location }
	err := s.getJSON(ctx, s.geocoding+"/v1/search", url.Values{"name": {name}, "count": {"20"}, "language": {language}}, &response)
	return response.Results, err
}
