#!/usr/bin/env bash
. "$(dirname "$0")/env.sh"

require_tools go
build_errand bin/errand
