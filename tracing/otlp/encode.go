package otlp

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// A message is one of OTLP's, with the numbers and names that its fields have in the two encodings.
type message []field

type field struct {
	number uint64
	name   string
	value  any
}

// An id is bytes in protobuf, and hexadecimal in JSON.
type id []byte

// encodeRequest takes the spans of one provider, which share a resource.
func encodeRequest(spans []sdk.ReadOnlySpan) message {
	byScope := map[instrumentation.Scope][]message{}
	for _, s := range spans {
		byScope[s.InstrumentationScope()] = append(byScope[s.InstrumentationScope()], encodeSpan(s))
	}
	var scopes []message
	for scope, spans := range byScope {
		scopes = append(scopes, message{
			{1, "scope", message{{1, "name", scope.Name}, {2, "version", scope.Version}}}, {2, "spans", spans}, {3, "schemaUrl", scope.SchemaURL},
		})
	}
	serviceResource := message{{1, "attributes", encodeAttributes(spans[0].Resource().Attributes())}}
	return message{{1, "resourceSpans", []message{{{1, "resource", serviceResource}, {2, "scopeSpans", scopes}}}}}
}

func encodeSpan(s sdk.ReadOnlySpan) message {
	events := mapSlice(s.Events(), func(e sdk.Event) message {
		return message{{1, "timeUnixNano", uint64(e.Time.UnixNano())}, {2, "name", e.Name}, {3, "attributes", encodeAttributes(e.Attributes)}}
	})
	links := mapSlice(s.Links(), func(l sdk.Link) message {
		return append(encodeSpanContext(l.SpanContext), field{4, "attributes", encodeAttributes(l.Attributes)})
	})
	code := map[codes.Code]int{codes.Ok: 1, codes.Error: 2}[s.Status().Code] // the API numbers them the other way round
	m := append(encodeSpanContext(s.SpanContext()), message{
		{5, "name", s.Name()},
		{6, "kind", int(s.SpanKind())},
		{7, "startTimeUnixNano", uint64(s.StartTime().UnixNano())},
		{8, "endTimeUnixNano", uint64(s.EndTime().UnixNano())},
		{9, "attributes", encodeAttributes(s.Attributes())},
		{10, "droppedAttributesCount", s.DroppedAttributes()},
		{11, "events", events},
		{12, "droppedEventsCount", s.DroppedEvents()},
		{13, "links", links},
		{14, "droppedLinksCount", s.DroppedLinks()},
		{15, "status", message{{2, "message", s.Status().Description}, {3, "code", code}}},
	}...)
	if parent := s.Parent().SpanID(); parent.IsValid() {
		m = append(m, field{4, "parentSpanId", id(parent[:])})
	}
	return m
}

func encodeSpanContext(c trace.SpanContext) message {
	traceID, spanID := c.TraceID(), c.SpanID()
	return message{{1, "traceId", id(traceID[:])}, {2, "spanId", id(spanID[:])}, {3, "traceState", c.TraceState().String()}}
}

func encodeAttributes(pairs []attribute.KeyValue) []message {
	return mapSlice(pairs, func(pair attribute.KeyValue) message {
		return message{{1, "key", string(pair.Key)}, {2, "value", encodeValue(pair.Value.AsInterface())}}
	})
}

func encodeValue(v any) message {
	switch v := v.(type) {
	case string:
		return message{{1, "stringValue", v}}
	case bool:
		return message{{2, "boolValue", v}}
	case int64:
		return message{{3, "intValue", v}}
	case float64:
		return message{{4, "doubleValue", v}}
	case []string:
		return encodeArray(v)
	case []bool:
		return encodeArray(v)
	case []int64:
		return encodeArray(v)
	case []float64:
		return encodeArray(v)
	}
	return message{}
}

func encodeArray[T any](items []T) message {
	return message{{5, "arrayValue", message{{1, "values", mapSlice(items, func(item T) message { return encodeValue(item) })}}}}
}

func mapSlice[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func (m message) appendProtobuf(out []byte) []byte {
	for _, f := range m {
		varint := func(v uint64) { out = binary.AppendUvarint(binary.AppendUvarint(out, f.number<<3), v) }
		fixed := func(v uint64) { out = binary.LittleEndian.AppendUint64(binary.AppendUvarint(out, f.number<<3|1), v) }
		sized := func(v []byte) {
			out = append(binary.AppendUvarint(binary.AppendUvarint(out, f.number<<3|2), uint64(len(v))), v...)
		}
		switch v := f.value.(type) {
		case bool:
			varint(map[bool]uint64{true: 1}[v])
		case int:
			varint(uint64(v))
		case int64:
			varint(uint64(v))
		case uint64:
			fixed(v)
		case float64:
			fixed(math.Float64bits(v))
		case string:
			sized([]byte(strings.ToValidUTF8(v, "\uFFFD"))) // or a collector refuses the whole request
		case id:
			sized(v)
		case message:
			sized(v.appendProtobuf(nil))
		case []message:
			for _, item := range v {
				sized(item.appendProtobuf(nil))
			}
		}
	}
	return out
}

func (m message) toJSON() map[string]any {
	object := make(map[string]any, len(m))
	for _, f := range m {
		switch v := f.value.(type) {
		case int64:
			f.value = strconv.FormatInt(v, 10)
		case uint64:
			f.value = strconv.FormatUint(v, 10)
		case id:
			f.value = hex.EncodeToString(v)
		case message:
			f.value = v.toJSON()
		case []message:
			f.value = mapSlice(v, message.toJSON)
		}
		object[f.name] = f.value
	}
	return object
}
