# shellcheck shell=bash
# What the checks that are shell scripts share.

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

expect_equal() {
    [[ $1 = "$2" ]] || fail "line ${BASH_LINENO[0]}: got '$1', expected '$2'"
}

expect_failure() {
    ! "$@" || fail "'$*' succeeded"
}

# The limit is generous because a guest's processor is emulated.
wait_until() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "timed out waiting for: $*"
        sleep 0.2
    done
}

# Takes an address as socat spells it.
echoes() {
    [[ $(socat -t 30 - "$1" <<<hello) = hello ]]
}

# One lasting connection through the proxy, at ADDRESS/PORT.
session_open() {
    exec {session}<>"/dev/tcp/$1"
    session_echoes
}

session_echoes() {
    local sent=$RANDOM received
    echo "$sent" >&"$session"
    read -r -t 30 -u "$session" received
    expect_equal "$received" "$sent"
}

session_close() {
    exec {session}>&-
}

# Runs each function in turn, and stops at the first that fails, with the script's show_logs.
run_checks() {
    local check
    trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR
    trap show_logs EXIT
    for check; do
        "$check"
        echo "ok ($SECONDS s): ${check//_/ }"
    done
    trap - EXIT
    echo "All checks passed."
}
