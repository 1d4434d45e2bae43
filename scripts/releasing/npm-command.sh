#!/bin/sh
# Becomes the tenure binary of this platform's package, so that no process is left between the caller and tenure.

# In a subshell, so that its variables cannot change the environment of the job.
binary() (
    PATH=/usr/bin:/bin:$PATH
    case $(uname -sm) in
    "Linux x86_64") package=linux-x64 ;;
    "Linux aarch64" | "Linux arm64") package=linux-arm64 ;;
    "Darwin x86_64") package=darwin-x64 ;;
    "Darwin arm64") package=darwin-arm64 ;;
    *) echo "tenure: npm has no binary for $(uname -sm)" >&2 && exit 1 ;;
    esac
    # Node looks for a dependency in the same places.
    place=$(readlink -f -- "$1") || exit
    while [ -n "$place" ]; do
        place=${place%/*}
        found=$place/node_modules/@tenure/$package/bin/tenure
        if [ -x "$found" ]; then printf %s "$found" && exit; fi
    done
    echo "tenure: the package @tenure/$package is not installed; install tenure again, with its optional dependencies" >&2
    exit 1
)

set -- "$(binary "$0")" "$@"
[ -n "$1" ] || exit 125
exec "$@"
