"""Rewrites the shell's other spellings of a cleanup into the plain `TEST && LIST | xargs rm`."""

import os
import re
from itertools import pairwise

from sweeper.importing import shell
from sweeper.importing.shell import Command

DELETES = re.compile(r"(?<![\w.-])(?:-delete|rm|rmdir|unlink|gzip)(?![\w./-])")
_SUBSHELL = re.compile(r"\((?!\()(.*)\)(?:[ \t]*[0-9&]?>[^ \t;&|()]*(?:&[0-9]|[ \t]+/[\w/.-]+)?)*(?: \|\| true)?")
_CAPTURE = re.compile(r"(?:local )?[A-Za-z_]\w*=(\"?)\$\((?!\()(.*)\)\1")
_ECHOES = r"(?:echo [^;|&]*; *)*"
_READ_LOOP = re.compile(rf"\| *while +(?:IFS= +)?read +(?:-r +)?(\w+) *; *do +{_ECHOES}(rm [^;|&]*); *{_ECHOES}done\b")
_TESTS = ("test", "[", "[[")


def plain_commands(line: str) -> list[Command]:
    if subshell := _SUBSHELL.fullmatch(line):
        line = subshell[1]
    elif (capture := _CAPTURE.fullmatch(line)) and DELETES.search(capture[2]):
        line = capture[2]
    commands = shell.split(_READ_LOOP.sub(_loop_as_xargs, line))
    return _positive_tests([each for command in _without_if(commands) for each in _substitution_as_xargs(command)])


def _loop_as_xargs(loop: re.Match[str]) -> str:
    variable = rf"\$(?:{loop[1]}\b|\{{{loop[1]}\}})"
    splits = any(re.search(variable, word) and shell.has_unquoted_expansion(word) for word in loop[2].split())
    return f"| xargs {'-L1 ' if splits else ''}-I{{}} " + re.sub(variable, "{}", loop[2])


def _substitution_as_xargs(command: Command) -> list[Command]:
    """Turns `rm $(LIST)` into `LIST | xargs rm`."""
    listing = re.fullmatch(r"\$\((.*)\)|`([^\\]*)`", command.words[-1]) if command.words[1:] else None
    if not listing or command.after == "|" or os.path.basename(command.words[0]) != "rm":
        return [command]
    first, *rest = shell.split(listing[1] or listing[2] or "")
    if any(each.after != "|" for each in rest):
        return [command]
    return [first._replace(after=command.after), *rest, Command("|", ["xargs", *command.words[:-1]], [])]


def _without_if(commands: list[Command]) -> list[Command]:
    """Drops the keywords of `if TEST; then ...; fi`. With `else` or any other condition they stay, to be refused."""
    found = []
    for command in commands:
        match command.words:
            case ["if", test, argument, *rest] if test in _TESTS and argument != "!":
                found.append(command._replace(words=[test, argument, *rest]))
            case ["then"] | ["fi"] if found:
                pass
            case ["then", *rest]:
                found.append(command._replace(words=rest))
            case _:
                found.append(command)
    return found


def _positive_tests(commands: list[Command]) -> list[Command]:
    """Turns `[ ! -d X ] || A` into `[ -d X ] && A`, and `[ ! -d X ] && exit` into `[ -d X ] || exit`."""
    for at, (test, then) in enumerate(pairwise(commands)):
        if test.after == ";" and test.words[1:2] == ["!"] and test.words[0] in _TESTS and then.after in ("||", "&&"):
            commands[at] = test._replace(words=[test.words[0], *test.words[2:]])
            commands[at + 1] = then._replace(after="&&" if then.after == "||" else "||")
    return commands
