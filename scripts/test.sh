#!/usr/bin/env bash
# Usage: scripts/test.sh [ARGUMENTS OF go test]
. "$(dirname "$0")/env.sh"

require_tools for_tests
export ERRAND_PYTHON=$tools/test/bin/python
export ERRAND_TEST_PYTHON=$ERRAND_PYTHON
export ERRAND_TEST_OLDEST_PYTHON=$tools/oldest-python/bin/python3
export ERRAND_TEST_GRADIO5=$tools/gradio5/bin/python
export ERRAND_TEST_GRADIO6=$tools/gradio6/bin/python
export ERRAND_TEST_PEERS=$tools/peers/bin/python
ERRAND_TEST_GGUF=$(cat "$tools/small-model-path")
export ERRAND_TEST_GGUF

if [ $# -eq 0 ]; then
	(cd bench && go test ./...)
	# PDFium takes minutes to compile under the race detector, so these run without it.
	go test ./internal/pdftext ./tools/workspace -run 'TestLongDocument|TestReadPDF'
	set -- ./...
fi
if has_command "${CC:-cc}"; then
	CGO_ENABLED=1 CC=${CC:-cc} go test -race "$@"
else
	print_message "There is no C compiler, so the tests run without the race detector."
	go test "$@"
fi
