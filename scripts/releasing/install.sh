#!/bin/sh
# Installs tenure, with its man pages and completions. scripts/release fills in the three values below.
set -eu

version=@VERSION@
from=@DOWNLOADS@
checksums=@CHECKSUMS@

usage() {
    cat <<END
Install tenure $version

Usage: sh install.sh [--from PLACE] [--prefix DIRECTORY]

  --from PLACE        The directory or URL that has this release's archives${from:+ [default: $from]}
  --prefix DIRECTORY  Install into its bin and share [default: ~/.local]
END
}

fail() {
    printf 'install.sh: %s\n' "$*" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

target() {
    case $(uname -sm) in
    "Linux x86_64") echo x86_64-unknown-linux-gnu ;;
    "Linux aarch64" | "Linux arm64") echo aarch64-unknown-linux-gnu ;;
    "Darwin arm64") echo aarch64-apple-darwin ;;
    "Darwin x86_64") echo x86_64-apple-darwin ;;
    *) echo unknown ;;
    esac
}

fetch() {
    case $1 in
    http://* | https://*)
        if has curl; then
            curl --fail --silent --show-error --location --output "$2" "$1"
        elif has wget; then
            wget -q -O "$2" "$1"
        else
            fail "a download needs curl or wget"
        fi
        ;;
    *) cp -- "$1" "$2" ;;
    esac
}

checksum() {
    if has sha256sum; then
        sha256sum <"$1"
    elif has shasum; then
        shasum -a 256 <"$1"
    else
        fail "checking the archive needs sha256sum or shasum"
    fi
}

# Calls a function with each file of the archive and its place. The program is first, as the likeliest to be refused.
each_file() {
    "$1" tenure "$prefix/bin/tenure"
    for page in man/*; do "$1" "$page" "$prefix/share/man/man1/${page#man/}"; done
    for notice in LICENSE NOTICES.txt; do "$1" $notice "$prefix/share/doc/tenure/$notice"; done
    "$1" completions/tenure.bash "$prefix/share/bash-completion/completions/tenure"
    "$1" completions/_tenure "$prefix/share/zsh/site-functions/_tenure"
    "$1" completions/tenure.fish "$prefix/share/fish/vendor_completions.d/tenure.fish"
}

stage() {
    [ ! -d "$2" ] && mkdir -p "${2%/*}" && cp "$1" "$2.new.$$" || fail "cannot write $2. Nothing was installed."
}

# A rename, so that a tenure that is running keeps its old file.
commit() { mv -f "$2.new.$$" "$2" || fail "cannot replace $2"; }

discard() { rm -f "$2.new.$$" 2>/dev/null || true; }

main() {
    prefix=${HOME:+$HOME/.local}
    while [ $# -gt 0 ]; do
        case $1 in
        --from | --prefix)
            [ -n "${2-}" ] || fail "$1 needs a value"
            if [ "$1" = --from ]; then from=$2; else prefix=$2; fi
            shift 2
            ;;
        -h | --help) usage && return ;;
        *) fail "unknown argument '$1'; see --help" ;;
        esac
    done
    [ -n "$from" ] || fail "say where the archives are, with --from DIRECTORY or --from URL"
    [ -n "$prefix" ] || fail "HOME is not set, so say where to install, with --prefix DIRECTORY"
    case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac

    name=tenure-$(target)
    expected=$(printf %s "$checksums" | sed -n "s/  $name.tar.gz\$//p")
    [ -n "$expected" ] || fail "this release has no archive for $(uname -sm)"

    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    archive=${from%/}/$name.tar.gz
    fetch "$archive" "$work/archive" || fail "cannot get $archive"
    actual=$(checksum "$work/archive")
    [ "${actual%% *}" = "$expected" ] ||
        fail "$archive is not the archive that was released: its SHA-256 is ${actual%% *}, not $expected. Nothing was installed."
    tar -xzof "$work/archive" -C "$work"

    cd "$work/$name"
    trap 'each_file discard; rm -rf "$work"' EXIT
    each_file stage
    # From here on, stopping would leave a part of each version.
    trap '' HUP INT TERM
    each_file commit

    printf 'Installed tenure %s as %s\n' "$version" "$prefix/bin/tenure"
    case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf 'Add %s to your PATH to use it.\n' "$prefix/bin" ;;
    esac
}

# Last, so that a download that was cut short does nothing.
main "$@"
