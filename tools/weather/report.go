package weather

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// A report has pointers because the service returns null for a missing measurement, which is not zero.
type report struct {
	Place       string          `json:"place"`
	Time        string          `json:"time"`
	Unit        string          `json:"unit"`
	Temperature *float64        `json:"temperature"`
	FeelsLike   *float64        `json:"feels_like"`
	Conditions  string          `json:"conditions"`
	Humidity    *float64        `json:"humidity"`
	Wind        *float64        `json:"wind_kmh"`
	Days        []dailyForecast `json:"days"`
	Source      string          `json:"source"`
}

type dailyForecast struct {
	Date       string   `json:"date"`
	Conditions string   `json:"conditions"`
	Low        *float64 `json:"low"`
	High       *float64 `json:"high"`
	Chance     *float64 `json:"precipitation_chance"`
}

func (s service) fetchReport(ctx context.Context, target location, unit string) (*report, error) {
	var response struct {
		Current struct {
			Time        string
			Temperature *float64 `json:"temperature_2m"`
			FeelsLike   *float64 `json:"apparent_temperature"`
			Humidity    *float64 `json:"relative_humidity_2m"`
			Code        *float64 `json:"weather_code"`
			Wind        *float64 `json:"wind_speed_10m"`
		}
		Daily struct {
			Time   []string
			Code   []*float64 `json:"weather_code"`
			Low    []*float64 `json:"temperature_2m_min"`
			High   []*float64 `json:"temperature_2m_max"`
			Chance []*float64 `json:"precipitation_probability_max"`
		}
	}
	err := s.getJSON(ctx, s.forecast+"/v1/forecast", url.Values{
		"latitude": {fmt.Sprintf("%.4f", target.Latitude)}, "longitude": {fmt.Sprintf("%.4f", target.Longitude)},
		"current":  {"temperature_2m,apparent_temperature,relative_humidity_2m,weather_code,wind_speed_10m"},
		"daily":    {"weather_code,temperature_2m_min,temperature_2m_max,precipitation_probability_max"},
		"timezone": {"auto"}, "temperature_unit": {unit},
	}, &response)
	if err != nil {
		return nil, err
	}
	now, daily := response.Current, response.Daily
	if now.Temperature == nil {
		return nil, errors.New("the weather service has no figures for " + target.String())
	}
	r := &report{target.String(), now.Time, unit, now.Temperature, now.FeelsLike, describeWeatherCode(now.Code), now.Humidity, now.Wind, []dailyForecast{}, "Open-Meteo.com"}
	for i, date := range daily.Time {
		r.Days = append(r.Days, dailyForecast{date, describeWeatherCode(valueAt(daily.Code, i)), valueAt(daily.Low, i), valueAt(daily.High, i), valueAt(daily.Chance, i)})
	}
	return r, nil
}

func valueAt(values []*float64, i int) *float64 {
	if i < len(values) {
		return values[i]
	}
	return nil
}

// String names the days, since a model seldom knows today's date, and less often that in another time zone.
func (r *report) String() string {
	degrees := "°" + strings.ToUpper(r.Unit[:1])
	var text strings.Builder
	writeValue := func(before string, value *float64, after string) {
		if value != nil {
			fmt.Fprint(&text, before, *value, after)
		}
	}
	fmt.Fprintf(&text, "%s\nNow (%s local time): %s", r.Place, r.Time, r.Conditions)
	writeValue(", ", r.Temperature, degrees)
	writeValue(", feels like ", r.FeelsLike, degrees)
	writeValue(", humidity ", r.Humidity, "%")
	writeValue(", wind ", r.Wind, " km/h")
	for i, d := range r.Days {
		text.WriteString("\n" + map[int]string{0: "Today, ", 1: "Tomorrow, "}[i])
		if date, err := time.Parse(time.DateOnly, d.Date); err == nil {
			text.WriteString(date.Format("Mon "))
		}
		text.WriteString(d.Date + ": " + d.Conditions)
		writeValue(", low ", d.Low, degrees)
		writeValue(", high ", d.High, degrees)
		writeValue(", precipitation ", d.Chance, "%")
	}
	return text.String() + "\nSource: " + r.Source
}

// describeWeatherCode returns the description of a WMO weather code.
func describeWeatherCode(code *float64) string {
	if code == nil {
		return "unknown"
	}
	return cmp.Or(map[float64]string{
		0: "clear", 1: "mainly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 48: "freezing fog",
		51: "light drizzle", 53: "drizzle", 55: "dense drizzle", 56: "light freezing drizzle", 57: "freezing drizzle",
		61: "light rain", 63: "rain", 65: "heavy rain", 66: "light freezing rain", 67: "freezing rain",
		71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
		80: "light showers", 81: "showers", 82: "violent showers", 85: "light snow showers", 86: "heavy snow showers",
		95: "thunderstorm", 96: "thunderstorm with hail", 99: "thunderstorm with heavy hail",
	}[*code], fmt.Sprint("WMO code ", *code))
}
