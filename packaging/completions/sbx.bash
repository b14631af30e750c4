# Completion for sbx-run, sbx-mcp and sbx-ctl. The options come from --help, so they never go stale.
# shellcheck shell=bash

_sbx_tools() {
    local word=$2 previous=$3 choices=
    case ${1##*/}:$previous in
    *:--runtime) choices='native landlock runsc qemu firecracker' ;;
    *:--preset) choices='default build strict' ;;
    *:--agent) choices='claude-code codex gemini opencode' ;;
    *:--network) choices='none host' ;;
    *:--protected) choices='pending read-only' ;;
    sbx-mcp:--caches) choices='kept fresh' ;;
    sbx-mcp:--results) choices='structured text' ;;
    *:--on-violation) choices='report error' ;;
    sbx-ctl:"$1") choices='doctor setup diff apply discard log undo fork ps exec stop ask allow deny image vm' ;;
    sbx-ctl:setup) choices='claude-desktop claude-code cursor codex gemini opencode vscode' ;;
    sbx-ctl:image) choices='import pull commit list rm' ;;
    sbx-ctl:exec | sbx-ctl:stop | sbx-ctl:allow | sbx-ctl:deny) choices=$("$1" ps | awk 'NR > 1 { print $1 }') ;;
    sbx-ctl:vm) choices=prepare ;;
    *) [[ $word != -* ]] || choices=$("$1" --help | grep -oE -- '--[a-z][a-z-]+' | sort -u) ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o bashdefault -o default -F _sbx_tools sbx-run sbx-mcp sbx-ctl
