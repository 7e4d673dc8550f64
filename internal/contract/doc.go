// Package contract holds the tests of what users rely on: the names that the manual shows, the JSON of events,
// the HTTP routes and the stored fixtures. It also checks the import layers.
package contract
