# Completion for the program that this file is named after. The options come from --help, so they never go stale.

set -l program (status basename | string replace .fish '')
for option in ($program --help | string match -arg -- '--([a-z][a-z-]+)')
    complete -c $program -l $option
end
if test $program = sbx-ctl
    complete -c $program -f -n __fish_use_subcommand -a 'doctor setup diff apply discard log undo fork ps exec stop ask allow deny image vm'
    complete -c $program -f -n '__fish_seen_subcommand_from setup' -a 'claude-desktop claude-code cursor codex gemini opencode vscode'
    complete -c $program -f -n '__fish_seen_subcommand_from image' -a 'import pull commit list rm'
    complete -c $program -f -n '__fish_prev_arg_in exec stop allow deny' -a '(sbx-ctl ps | tail -n +2 | string split -f1 " ")'
    complete -c $program -f -n '__fish_seen_subcommand_from vm' -a prepare
else
    complete -c $program -x -l runtime -a 'native landlock runsc qemu firecracker'
    complete -c $program -x -l preset -a 'default build strict'
    complete -c $program -x -l agent -a 'claude-code codex gemini opencode'
    complete -c $program -x -l network -a 'none host'
    complete -c $program -x -l protected -a 'pending read-only'
    complete -c $program -x -l on-violation -a 'report error'
    test $program = sbx-mcp; and complete -c $program -x -l results -a 'structured text'
    test $program = sbx-mcp; and complete -c $program -x -l caches -a 'kept fresh'
end
