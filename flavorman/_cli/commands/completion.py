"""`flavorman completion` prints a script that completes commands, options and the names of engines."""

import argparse
import os
import re
import sys
from argparse import Namespace

from flavorman._cli.parser import build_parser
from flavorman._engines.catalogue.find import engine_names

_BASH = """\
_flavorman() {{
    local words word typed= current=${{COMP_WORDS[COMP_CWORD]}} IFS=$' \\t\\n'
    COMPREPLY=()
    for word in "${{COMP_WORDS[@]:1:$((COMP_CWORD - 1))}}"; do
        case $word in
            --) [ "${{COMP_WORDS[COMP_CWORD-1]}}" = -- ] && COMPREPLY=($(compgen -c -- "$current")); return ;;
            -*) ;;
            *) typed+="$word " ;;
        esac
    done
    case ${{COMP_WORDS[COMP_CWORD-1]}} in
{values}
        *) case $typed in
{commands}
        esac ;;
    esac
    for word in $(compgen -W "$words" -- "$current"); do
        [[ $word == -* && $current != -* ]] || COMPREPLY+=("$word")
    done
}}
complete -o default -F _flavorman flavorman
"""

# Tells whether the words so far, less the flags, are its first argument; with a second, whether they start so.
_FISH = """\
function __flavorman_at
    set -l typed (commandline -opc | string match -v -- '-*')
    string match -q -- (string trim -- "$argv[1]")" $argv[2]" (string trim -- "$typed[2..-1]")" "
end
"""


def run(arguments: Namespace) -> int:
    shell = arguments.shell or os.path.basename(os.environ.get("SHELL", ""))
    # A name comes from a file's, so it could hold anything.
    engines = [name for name in engine_names() if re.fullmatch(r"[a-z0-9_-]+", name)]
    words: dict[str, list[str]] = {}
    values: dict[str, list[str]] = {}
    _collect(build_parser(), "", engines, words, values)
    if shell == "fish":
        sys.stdout.write(_for_fish(words, values))
    else:
        sys.stdout.write("autoload -Uz +X bashcompinit && bashcompinit\n" * (shell == "zsh") + _for_bash(words, values))
    return 0


def _collect(
    parser: argparse.ArgumentParser,
    command: str,
    engines: list[str],
    words: dict[str, list[str]],
    values: dict[str, list[str]],
) -> None:
    """Fills `words` with what may follow each command, longest first, and `values` with each option's values."""
    offered: list[str] = []
    for action in parser._actions:
        flags, choices = [flag for flag in action.option_strings if flag.startswith("--")], list(action.choices or ())
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                _collect(inner, f"{command} {name}".strip(), engines, words, values)
        if flags and action.nargs != 0:
            values |= dict.fromkeys(action.option_strings, choices)
        offered += flags or (engines if action.metavar == "ENGINE" else choices)
    words[command] = offered


def _for_bash(words: dict[str, list[str]], values: dict[str, list[str]]) -> str:
    of_flags = [f"        {flag}) words='{' '.join(choices)}' ;;" for flag, choices in values.items()]
    of_commands = [
        f"""            {f"'{command} '" if command else ""}*) words='{" ".join(offered)}' ;;"""
        for command, offered in words.items()
    ]
    return _BASH.format(values="\n".join(of_flags), commands="\n".join(of_commands))


def _for_fish(words: dict[str, list[str]], values: dict[str, list[str]]) -> str:
    lines = [_FISH.rstrip()]
    for command, offered in words.items():
        has_commands = not command or any(other.startswith(f"{command} ") for other in words)
        condition = f"__flavorman_at '{command}'" + ("" if has_commands else " '*'")
        start = f'complete -c flavorman -n "{condition}"'
        if names := [word for word in offered if not word.startswith("--")]:
            lines.append(f"{start} -f -a '{' '.join(names)}'")
        for flag in (word for word in offered if word.startswith("--")):
            takes = f" -x -a '{' '.join(values[flag])}'" if values.get(flag) else " -r" * (flag in values)
            lines.append(f"{start} -l {flag[2:]}{takes}")
    return "".join(f"{line}\n" for line in lines)
