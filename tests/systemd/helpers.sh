# shellcheck shell=bash
# What ./checks and ./offload-checks are written with.

readonly configuration=/etc/culvert/culvert.yaml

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

# The limit is generous because the guest's processor is emulated.
wait_until() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "timed out waiting for: $*"
        sleep 0.2
    done
}

unit_property() {
    systemctl show --value --property="$1" culvert.service
}

unit_property_is() {
    [[ $(unit_property "$1") = "$2" ]]
}

process_field() {
    sed -n "s/^$1:\t//p" "/proc/$(unit_property MainPID)/status"
}

thread_named() {
    local name_file
    name_file=$(grep -lx "$1" "/proc/$(unit_property MainPID)"/task/*/comm)
    basename "${name_file%/comm}"
}

stats() {
    culvertctl -s /run/culvert/control.sock --json stats | jq --raw-output "$1"
}

stats_say() {
    [[ $(stats "$1") = true ]]
}

journal_has() {
    [[ $(journalctl --output=cat --unit=culvert.service) = *"$1"* ]]
}

# The shipped listeners, to which standard input adds more listeners and then other keys.
configure() {
    cat >"$configuration" <<END
listeners:
  echo: {listen: 7007, mode: echo}
  proxy: {listen: 7008, to: "127.0.0.1:7007"}
$(cat)
END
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

# Replaces the drop-in that changes one setting of the service.
override() {
    mkdir -p /etc/systemd/system/culvert.service.d
    printf '[Service]\n%s\n' "$1" >/etc/systemd/system/culvert.service.d/override.conf
    systemctl daemon-reload
}

# Runs each function in turn, and stops at the first that fails.
run_checks() {
    local check
    trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR
    trap 'journalctl --no-pager --lines=40 --unit="culvert*"' EXIT
    for check; do
        "$check"
        echo "ok ($SECONDS s): ${check//_/ }"
    done
    trap - EXIT
    echo "All checks under systemd passed."
}
