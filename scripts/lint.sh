#!/usr/bin/env bash
. "$(dirname "$0")/env.sh"

require_tools go linters test_python

go vet ./...
golangci-lint run
(cd bench && go vet ./... && golangci-lint run)
"$tools/test/bin/ruff" check
"$tools/test/bin/ruff" format --check

# A directory at a time, since programs in different directories may share a name.
git ls-files '*.py' ':!*/testdata/*' | sed 's|/[^/]*$||' | sort -u | while read -r directory; do
	"$tools/test/bin/mypy" "$directory"/*.py
done
