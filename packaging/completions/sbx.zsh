#compdef sbx-run sbx-mcp sbx-ctl
# The options come from --help, so they never go stale.

case $service:$words[CURRENT-1] in
*:--runtime) compadd native landlock runsc qemu firecracker ;;
*:--preset) compadd default build strict ;;
*:--agent) compadd claude-code codex gemini opencode ;;
*:--network) compadd none host ;;
*:--protected) compadd pending read-only ;;
sbx-mcp:--caches) compadd kept fresh ;;
sbx-mcp:--results) compadd structured text ;;
*:--on-violation) compadd report error ;;
sbx-ctl:$words[1]) compadd doctor setup diff apply discard log undo fork ps exec stop ask allow deny image vm ;;
sbx-ctl:setup) compadd claude-desktop claude-code cursor codex gemini opencode vscode ;;
sbx-ctl:image) compadd import pull commit list rm ;;
sbx-ctl:(exec|stop|allow|deny)) compadd -- ${(f)"$($words[1] ps | awk 'NR > 1 { print $1 }')"} ;;
sbx-ctl:vm) compadd prepare ;;
*)
    if [[ $PREFIX == -* ]]; then
        compadd -- ${(fu)"$($words[1] --help | grep -oE -- '--[a-z][a-z-]+')"}
    else
        _alternative 'files:file:_files' 'commands:command:_command_names -e'
    fi
    ;;
esac
