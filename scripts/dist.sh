#!/usr/bin/env bash
# Usage: [VERSION=v1.2.3] scripts/dist.sh [OS/ARCH...]
. "$(dirname "$0")/env.sh"

require_tools go python
[ $# -gt 0 ] || set -- {linux,darwin,windows}/{amd64,arm64}

rm -rf dist
mkdir dist
for target in "$@"; do
	export GOOS=${target%/*} GOARCH=${target#*/}
	name=errand_${GOOS}_$GOARCH
	print_message "Building $name"
	program=errand$(go env GOEXE)
	build_errand "dist/$name/$program" -trimpath
	cp LICENSE README.md "dist/$name"
	if [ "$GOOS" = windows ]; then
		(cd "dist/$name" && python3 -m zipfile -c "../$name.zip" "$program" LICENSE README.md)
	else
		COPYFILE_DISABLE=1 tar -czf "dist/$name.tar.gz" -C "dist/$name" "$program" LICENSE README.md
	fi
	rm -r "dist/$name"
done

cd dist
if has_command sha256sum; then sha256sum errand_*; else shasum -a 256 errand_*; fi >checksums.txt
cat checksums.txt
