# Bash completion for culvertctl. Names of listeners, servers and blocks come from the daemon.
# shellcheck shell=bash

# Prints what the sed replacement $3 makes of each match of $2 in the reply to the request $1.
# NAME in the pattern captures a string, but only one that is harmless on a command line.
_culvertctl_ask() {
    local pattern=${2//NAME/'"([][[:alnum:]_.:/@+-]+)"'}
    "${client[@]}" --timeout 1s --json "$1" 2>/dev/null |
        grep -Eo "$pattern" | sed -E "s#$pattern#$3#"
}

# Prints each server by its address and by POOL/ADDRESS, after the prefix $1.
_culvertctl_servers() {
    _culvertctl_ask servers '"pool":NAME,"address":NAME' "$1\\2\\n$1\\1/\\2"
}

_culvertctl_filters() {
    case $1 in
    listener=*) _culvertctl_ask stats '"name":NAME,"mode"' 'listener=\1' ;;
    server=*) _culvertctl_servers server= ;;
    waiting_for=*) printf '%s\n' waiting_for=client waiting_for=server ;;
    *) printf '%s\n' id= listener= server= client= source= waiting_for= idle= ;;
    esac
}

# Prints what may follow the command $1 where the word $2 is being typed.
_culvertctl_candidates() {
    case $1:$2 in
    :-*) printf '%s\n' --socket --json --timeout --help --version ;;
    :*)
        printf '%s\n' stats connections why trace kill servers drain enable block unblock blocks \
            ready reload upgrade log-level metrics top help
        ;;
    kill:-* | reload:*) printf '%s\n' --dry-run --json ;;
    connections:-*) printf '%s\n' --wide --json ;;
    drain:-*) printf '%s\n' --over --wait --json ;;
    block:-*) printf '%s\n' --for --json ;;
    *:-*) printf '%s\n' --json ;;
    connections:* | why:* | trace:* | kill:*) _culvertctl_filters "$2" ;;
    drain:* | enable:*) _culvertctl_servers "" ;;
    ready:*) _culvertctl_ask servers '"pool":NAME' '\1' ;;
    unblock:*) _culvertctl_ask blocks '"source":NAME' '\1' ;;
    log-level:*) printf '%s\n' error warning info debug ;;
    esac
}

# Offers the lines on standard input that start with $1. Bash replaces only the part $2 of it,
# which follows the last colon or equals sign.
_culvertctl_offer() {
    local candidate
    while IFS= read -r candidate; do
        [[ $candidate == "$1"* ]] && COMPREPLY+=("${candidate:${#1}-${#2}}")
    done
    [[ ${COMPREPLY[0]-} == *= ]] && compopt -o nospace 2>/dev/null
    return 0
}

_culvertctl() {
    local line=${COMP_LINE:0:COMP_POINT} words word previous='' command='' client=("${1/#\~/$HOME}")
    local current=${line##*[[:space:]]}
    read -ra words <<<"${line%"$current"}"
    for word in "${words[@]:1}"; do
        case $previous:$word in
        -s:* | --socket:*) client+=(--socket "${word/#\~/$HOME}") ;;
        *:--socket=*) client+=("$word") ;;
        -t:* | --timeout:* | *:-*) ;;
        *) command=${command:-$word} ;;
        esac
        previous=$word
    done

    COMPREPLY=()
    case $previous:$current in
    -s:* | --socket:* | *:--socket=*) compopt -o default 2>/dev/null ;;
    -t:* | --timeout:* | --over:* | --for:*) ;;
    *) _culvertctl_offer "$current" "$2" < <(_culvertctl_candidates "$command" "$current") ;;
    esac
    return 0
}

complete -F _culvertctl culvertctl
