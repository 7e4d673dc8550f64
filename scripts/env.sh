# shellcheck shell=bash
# Sourced by the other scripts. Moves to the top of the clone and puts the installed tools on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=$PWD/.tools
export PATH="$tools/bin:$PATH" GOTOOLCHAIN=auto

require_tools() { bash scripts/install.sh "$@"; }
has_command() { command -v "$1" >/dev/null; }
print_message() { printf '%s\n' "$*" >&2; }
exit_with_error() { print_message "$*"; exit 1; }

get_version() { printf '%s' "${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}"; }

# build_errand OUTPUT builds the static binary for GOOS and GOARCH.
build_errand() { CGO_ENABLED=0 go build -ldflags "-s -w -X main.version=$(get_version)" -o "$1" "${@:2}" ./cmd/errand; }
