# shellcheck shell=bash
# What ./checks and ./offload-checks are written with.

# shellcheck source=tests/support/script.sh
source /checks/script.sh

readonly configuration=/etc/culvert/culvert.yaml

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

# Replaces the drop-in that changes one setting of the service.
override() {
    mkdir -p /etc/systemd/system/culvert.service.d
    printf '[Service]\n%s\n' "$1" >/etc/systemd/system/culvert.service.d/override.conf
    systemctl daemon-reload
}

show_logs() {
    journalctl --no-pager --lines=40 --unit='culvert*'
}
