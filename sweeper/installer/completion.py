"""Completion scripts. They are static: a key press never waits for Python, and `sweeper --exe` needs no `run`."""

import re
import shlex

from sweeper.installer.outline import DEFAULT_COMMAND, Command, Option

_NOTICE = "# Generated from sweeper's commands; do not edit."
_BASH = """\
{notice}
_sweeper() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}}
    local at=1 command options='' words='' paths=''
    # Readline splits --config=FILE at the equals sign.
    if [[ $current == = ]]; then
        current=''
    elif [[ $previous == = ]]; then
        previous=${{COMP_WORDS[COMP_CWORD-2]}}
    fi
    [[ ${{COMP_WORDS[1]}} == -c || ${{COMP_WORDS[1]}} == --config ]] && at=3
    ((COMP_CWORD > at)) && command=${{COMP_WORDS[at]}}
    case ${{command-}} in
{cases}
    esac
    if ((COMP_CWORD == at)); then
        words={names}
        ((at == 1)) && options+=' --version'
    fi
    [[ $current == -* ]] && words=$options paths=''
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
    [[ -z $paths ]] || compopt -o default 2>/dev/null
    return 0
}}
complete -F _sweeper sweeper
"""
_ZSH = """\
#compdef sweeper
{notice}
local -a subcommands=(
{names}
)
local at=2
[[ $words[2] == (-c|--config) ]] && at=4
if (( CURRENT == at )) && [[ $PREFIX != -* ]]; then
    _describe command subcommands
    return
fi
local command={default}
if (( CURRENT > at )) && [[ $words[at] != -* ]]; then
    command=$words[at]
    words[at]=()
    (( CURRENT-- ))
fi
case $command in
{cases}
esac
"""


def bash(commands: list[Command]) -> str:
    default_last = sorted(commands, key=lambda command: command.name == DEFAULT_COMMAND)
    cases = "\n".join(map(_bash_case, default_last))
    return _BASH.format(notice=_NOTICE, cases=cases, names=_words(*(command.name for command in commands)))


def _bash_case(command: Command) -> str:
    flags = [flag for option in command.options for flag in option.flags]
    values = [
        f"            {'|'.join(option.flags)}) options='' {_bash_offer(option.choices, option.takes_path)} ;;"
        for option in command.options
        if option.value
    ]
    return "\n".join(
        [
            f"    {'*' if command.name == DEFAULT_COMMAND else command.name})",
            f"        options={_words(*flags)} {_bash_offer(command.choices, command.takes_path)}",
            "        case $previous in",
            *values,
            "        esac ;;",
        ]
    )


def _bash_offer(choices: tuple[str, ...], paths: bool) -> str:
    return f"words={_words(*choices)} paths={_words('yes' if paths else '')}"


def zsh(commands: list[Command]) -> str:
    names = "\n".join(f"    {shlex.quote(f'{command.name}:{command.summary}')}" for command in commands)
    return _ZSH.format(notice=_NOTICE, names=names, default=DEFAULT_COMMAND, cases="\n".join(map(_zsh_case, commands)))


def _zsh_case(command: Command) -> str:
    specs = [_zsh_option(option, flag) for option in command.options for flag in option.flags]
    if command.choices or command.takes_path:
        specs.append(f"*:argument:{_zsh_offer(command.choices, command.takes_path)}")
    return " \\\n        ".join([f"    {command.name}) _arguments -S", *map(shlex.quote, specs)]) + " ;;"


def _zsh_option(option: Option, flag: str) -> str:
    text = re.sub(r"([][\\:])", r"\\\1", option.help)
    lead = "*" if option.repeatable else f"({' '.join(option.flags)})"
    if not option.value:
        return f"{lead}{flag}[{text}]"
    joiner = "=" if flag.startswith("--") else "+"
    return f"{lead}{flag}{joiner}[{text}]:value:{_zsh_offer(option.choices, option.takes_path)}"


def _zsh_offer(choices: tuple[str, ...], paths: bool) -> str:
    return f"({' '.join(choices)})" if choices else "_files" if paths else " "


def fish(commands: list[Command]) -> str:
    names = [command.name for command in commands]
    lines = [_NOTICE, "complete -c sweeper -f"]
    for command in commands:
        lines.append(_fish(_unseen(names), "-a", command.name, "-d", command.summary))
        seen = f"__fish_seen_subcommand_from {command.name}"
        if command.name == DEFAULT_COMMAND:
            seen = _unseen([name for name in names if name != DEFAULT_COMMAND])
        if command.choices or command.takes_path:
            lines.append(_fish(seen, *_fish_offer(command.choices, command.takes_path)))
        for option in command.options:
            flags = [word for flag in option.flags for word in ("-l" if flag[1] == "-" else "-s", flag.lstrip("-"))]
            value = ["-r", *_fish_offer(option.choices, option.takes_path)] if option.value else []
            lines.append(_fish(seen, *flags, *value, "-d", option.help))
    return "\n".join(lines) + "\n"


def _unseen(names: list[str]) -> str:
    return f"not __fish_seen_subcommand_from {' '.join(names)}"


def _fish(condition: str, *arguments: str) -> str:
    # Unlike the other shells, fish reads backslashes inside single quotes.
    words = (word.replace("\\", "\\\\") for word in ("complete", "-c", "sweeper", "-n", condition, *arguments))
    return shlex.join(words)


def _fish_offer(choices: tuple[str, ...], paths: bool) -> list[str]:
    return ["-f", "-a", " ".join(choices)] if choices else ["-F" if paths else "-f"]


def _words(*words: str) -> str:
    return shlex.quote(" ".join(words))
