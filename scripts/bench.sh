#!/usr/bin/env bash
# Usage: scripts/bench.sh [cost|scale|solve] [FLAGS]
# With no benchmark named it runs cost and scale. BENCH_PYTHON may name a Python that has requirements/bench.txt.
. "$(dirname "$0")/env.sh"

require_tools go
if [ -z "${BENCH_PYTHON:-}" ]; then
	require_tools bench_python
	export BENCH_PYTHON=$tools/bench/bin/python
fi
export CGO_ENABLED=0 BENCH_BIN=$PWD/bin/bench

# Without the commit in it, a program changes only with its code, so solve's results outlive other commits.
bench() { go build -C bench -buildvcs=false -ldflags=-buildid= -o "$BENCH_BIN/" "./$1" && (cd bench && exec "$BENCH_BIN/$1" "${@:2}"); }

case ${1:-} in
"") bench cost && bench scale ;;
cost | scale) bench "$@" ;;
solve)
	has_command ollama || require_tools ollama
	bench "$@"
	;;
*) exit_with_error "Name a benchmark before its flags: cost, scale or solve." ;;
esac
