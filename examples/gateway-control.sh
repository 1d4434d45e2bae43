#!/bin/sh
# Controls a gateway that a shell loop respawns, as in a container. Needs jq.
#
#     LOOP=respawn.sh GATEWAY='gateway --serve' HEALTH=http://127.0.0.1:8080/health gateway-control.sh ACTION
#
# ACTION is probe, restart or recover. LOOP and GATEWAY are parts of the two command lines. They are variables, since as
# arguments they would make another copy of this script a match. It prints one line, and exits 0 if the gateway is
# proved healthy. There is no pid file: unless exactly one live child of the loop matches, nothing is signalled.
set -eu
: "${LOOP:?}" "${GATEWAY:?}" "${HEALTH:?}"
status=0

# Prints what a jq filter makes of $answer, or tenure's error, and exits with $status.
finish() {
    printf '%s\n' "$answer" | jq -r "if .error then \"error: \(.error.message)\" else $1 end"
    exit "$status"
}

# Sets $token, which names that one process for ever. A zombie is no match.
find_one() {
    answer=$(tenure find --json "$@") || { status=$? && finish '"\(.result): \(.detail)"'; }
    token=$(printf '%s\n' "$answer" | jq -r '.processes[0].token')
}

probe() {
    find_one --argv-contains "$LOOP"
    find_one --parent "$token" --argv-contains "$GATEWAY"
    # A 200 counts only if that process holds the listening socket.
    answer=$(tenure probe --json --process "$token" --check "$HEALTH") || status=$?
    finish '"\(.result): \(.detail)"'
}

replace() {
    find_one --argv-contains "$LOOP"
    answer=$(tenure replace --json --parent "$token" --argv-contains "$GATEWAY" --ready "$HEALTH" "$@") || status=$?
    finish 'if .result == "failed" then "failed at \(.stage): \(.detail)"
            elif .new then "\(.result): pid \(.old.pid) by pid \(.new.pid)"
            else "\(.result): pid \(.old.pid)" end'
}

case $* in
probe) probe ;;
restart) replace ;;
# A gateway that is only slow to start gets this long before it is replaced.
recover) replace --unless-healthy "${PATIENCE:-10s}" ;;
*) echo "usage: $0 probe|restart|recover" >&2 && exit 2 ;;
esac
