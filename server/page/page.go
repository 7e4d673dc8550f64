// Package page is the server's web page: a chat with the agent, its past sessions, and the inbox of approvals.
package page

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed static
var static embed.FS

// Handler serves the page's files, which hold no data. They refer to each other and to the API by relative paths.
func Handler() http.Handler {
	files, _ := fs.Sub(static, "static") // the name is valid
	server := http.FileServerFS(files)
	// The system's own table, which the file server goes by, can be wrong, and browsers then refuse the scripts.
	types := map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if kind := types[path.Ext(r.URL.Path)]; kind != "" {
			w.Header().Set("Content-Type", kind)
		}
		server.ServeHTTP(w, r)
	})
}
