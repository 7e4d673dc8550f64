package textutil

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
)

var cellEscaper = strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "`", "\\`", "<", `\<`, "[", `\[`, "\r\n", " ", "\n", " ")

// FormatTable formats a JSON array of objects that have the same keys as a Markdown table. It returns "" for any other text.
func FormatTable(text string) string {
	var rows []json.RawMessage
	if !strings.HasPrefix(text, "[{") || json.Unmarshal([]byte(text), &rows) != nil {
		return ""
	}
	columns := lenientjson.Keys(rows[0])
	var table strings.Builder
	writeRow := func(getCell func(column string) string) {
		for _, column := range columns {
			table.WriteString("| " + cellEscaper.Replace(getCell(column)) + " ")
		}
		table.WriteString("|\n")
	}
	writeRow(func(column string) string { return column })
	writeRow(func(string) string { return "---" })
	for _, row := range rows {
		var cells map[string]json.RawMessage
		if len(columns) == 0 || !slices.Equal(lenientjson.Keys(row), columns) || json.Unmarshal(row, &cells) != nil {
			return ""
		}
		writeRow(func(column string) string {
			if string(cells[column]) == "null" {
				return ""
			}
			return lenientjson.Unquote(cells[column])
		})
	}
	return strings.TrimSuffix(table.String(), "\n")
}
