"""Splits a shell command line. Unlike shlex it remembers what was quoted, which decides what `*`, `$` and `;` mean."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from sweeper.importing.notes import refuse, refuse_variables

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.A | re.S)
_SUBSTITUTION = r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`"
_WORD = rf"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|{_SUBSTITUTION}|[^ \t'"\\`|&;()<>])+"""
_TOKEN = re.compile(
    rf"""[ \t]+ | \#.*
    | (?P<redirection>(?:[0-9]?(?:>>|>&|>\||>|<)|&>>?)[ \t]*{_WORD})
    | (?P<operator>&&|\|\||[|;&])
    | (?P<word>{_WORD})""",
    re.X,
)
EXPANSION = rf"{_SUBSTITUTION}|\$[(\[].*|`.+|\$\{{[^}}]*\}}?|\$[A-Za-z_]\w*|\$[-0-9@*#?$!]"
_BARE = re.compile(rf"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|{EXPANSION}|\$['"]|.""", re.A | re.S)
_IN_QUOTES = re.compile(rf"""\\[$`"\\]|{EXPANSION}|.""", re.A | re.S)
Variables = Callable[[str, str | None], str | None]
"""Looks a name up, given the default of `${NAME:-default}`."""
DELETES = re.compile(r"(?<![\w.-])(?:-delete|rm|rmdir|unlink|gzip)(?![\w./-])")
_SUBSHELL = re.compile(r"\((?!\()(.*)\)(?:[ \t]*[0-9&]?>[^ \t;&|()]*(?:&[0-9]|[ \t]+/[\w/.-]+)?)*(?: \|\| true)?")
_CAPTURE = re.compile(r"(?:local )?[A-Za-z_]\w*=(\"?)\$\((?!\()(.*)\)\1")
_ECHOES = r"(?:echo [^;|&]*; *)*"
_READ_LOOP = re.compile(rf"\| *while +(?:IFS= +)?read +(?:-r +)?(\w+) *; *do +{_ECHOES}(rm [^;|&]*); *{_ECHOES}done\b")
TESTS = {"test": [], "[": ["]"], "[[": ["]]"]}
"""Each with the words that end it."""


class Word(NamedTuple):
    text: str
    pattern: str
    """The same as a glob: what was quoted is behind backslashes."""


class Command(NamedTuple):
    after: str
    """The operator before it."""
    words: list[str]
    """As typed."""
    redirections: list[str]


def split_roughly(line: str) -> list[Command]:
    """Splits any line. A parenthesis ends a command, and whatever else `split` refuses is left out."""
    commands = split(line, is_strict=False)
    return [each for each in commands if each.words or each.redirections] or commands[:1]


def pipelines(commands: list[Command]) -> list[list[Command]]:
    found: list[list[Command]] = []
    for command in commands:
        if command.after == "|" and found:
            found[-1].append(command)
        else:
            found.append([command])
    return found


def without_secrets(text: str) -> str:
    """Leaves out the arguments of substituted commands, and the user and password of URLs."""
    text = re.sub(r"(?:\$\((?!\()|`)([\w/.-]*)(?:(?:[^()`]|\([^()]*\))*[)`]|.*)", r"$(\1 ...)", text, flags=re.S)
    return re.sub(r"://\S*", "://...", text)


def has_unquoted_expansion(typed: str) -> bool:
    return any(piece[0] in "$`" and len(piece) > 1 for piece in _BARE.findall(typed))


def split(line: str, is_strict: bool = True) -> list[Command]:
    commands, position = [Command(";", [], [])], 0
    while position < len(line):
        token = _TOKEN.match(line, position)
        if token is None:
            if is_strict and line[position] in "()":
                refuse(
                    f"the bare {line[position]}", "a subshell is not followed, and find's own are written \\( and \\)"
                )
            if is_strict:
                refuse("the line", "a quote or a redirection is not complete")
            if line[position] in "()":
                commands.append(Command(";", [], []))
        elif token["operator"]:
            commands.append(Command(token[0], [], []))
        elif token.lastgroup:
            (commands[-1].words if token["word"] else commands[-1].redirections).append(token[0])
        position = token.end() if token else position + 1
    if len(commands) > 1 and not commands[-1].words and commands[-1].after in ";&":
        commands.pop()
    return commands


def expand(typed: str, variables: Variables, splits: bool = True) -> Word:
    """Removes quotes, and fills in `~` and the variables whose values are known. An assignment splits no words."""
    pieces = list(_pieces(typed, variables, splits))
    pattern = "".join(re.sub(r"([\\*?\[\]{}])", r"\\\1", text) if quoted else text for text, quoted in pieces)
    if re.search(r"\{[^{}]*(,|\.\.)[^{}]*\}", re.sub(r"\\.", "", pattern)):
        refuse(
            f"the braces in {without_secrets(typed)}",
            "bash expands them and cron's sh may not; write out each alternative",
        )
    return Word("".join(text for text, _ in pieces), pattern)


def _pieces(typed: str, variables: Variables, splits: bool) -> Iterator[tuple[str, bool]]:
    """Yields the pieces of a word, each with whether it is quoted."""
    if home := re.match(r"~[\w.-]*(?=/|$)", typed):
        path = variables("HOME" if home[0] == "~" else home[0], None)
        yield path or refuse(home[0], "that home directory is unknown here; write the full path"), True
        typed = typed[home.end() :]
    for piece in _BARE.findall(typed):
        if piece[0] == "'":
            yield piece[1:-1], True
        elif piece[0] == '"':
            for part in _IN_QUOTES.findall(piece[1:-1]):
                yield part[-1] if len(part) == 1 or part[0] == "\\" else _variable(part, variables), True
        elif piece[0] == "\\" or len(piece) == 1:
            yield piece[-1], len(piece) > 1
        elif re.search(r"[\s\\]", value := _variable(piece, variables)) and splits:
            refuse(piece, "unquoted, its value is split into several words; write them out")
        else:
            yield value, False


def variable_names(typed: str) -> list[str]:
    """Returns the variables that a word needs."""
    names = []
    for piece in _BARE.findall(typed):
        for part in _IN_QUOTES.findall(piece[1:-1]) if piece[0] == '"' else [piece]:
            if part.startswith("$(("):
                names += re.findall(r"[A-Za-z_]\w*", part, re.A)
            elif name := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", part):
                names.append(name[1] or name[2])
    return names


def _variable(typed: str, variables: Variables) -> str:
    if sum_ := re.fullmatch(r"\$\(\(([\w${} ]+)([-+*])([\w${} ]+)\)\)", typed):
        left, right = (_number(sum_[side].strip("${} "), variables) for side in (1, 3))
        return str({"+": left + right, "-": left - right, "*": left * right}[sum_[2]])
    name = re.fullmatch(r"\$(\w+)|\$\{(\w+)(?::\?[^}]*|:?-([\w/.+-]+))?\}", typed)
    if name is None:
        refuse(
            without_secrets(typed), "only a shell can work that out, and the line is never run; write its value instead"
        )
    return variables(name[1] or name[2], name[3]) or refuse_variables([name[1] or name[2]])


def _number(operand: str, variables: Variables) -> int:
    value = operand if operand.isdigit() else variables(operand, None) or refuse_variables([operand])
    if not re.fullmatch(r"0|[1-9][0-9]{0,8}", value):
        refuse(f"arithmetic on {value}", "write the result instead")
    return int(value)


def plain_commands(line: str) -> list[Command]:
    """Splits a line, and rewrites the other spellings of a cleanup into the plain `TEST && LIST | xargs rm`."""
    if subshell := _SUBSHELL.fullmatch(line):
        line = subshell[1]
    elif (capture := _CAPTURE.fullmatch(line)) and DELETES.search(capture[2]):
        line = capture[2]
    commands = split(_READ_LOOP.sub(_loop_as_xargs, line))
    return _positive_tests([each for command in _without_if(commands) for each in _substitution_as_xargs(command)])


def _loop_as_xargs(loop: re.Match[str]) -> str:
    variable = rf"\$(?:{loop[1]}\b|\{{{loop[1]}\}})"
    splits = any(re.search(variable, word) and has_unquoted_expansion(word) for word in loop[2].split())
    return f"| xargs {'-L1 ' if splits else ''}-I{{}} " + re.sub(variable, "{}", loop[2])


def _substitution_as_xargs(command: Command) -> list[Command]:
    """Turns `rm $(LIST)` into `LIST | xargs rm`."""
    listing = re.fullmatch(r"\$\((.*)\)|`([^\\]*)`", command.words[-1]) if command.words[1:] else None
    if not listing or command.after == "|" or os.path.basename(command.words[0]) != "rm":
        return [command]
    first, *rest = split(listing[1] or listing[2] or "")
    if any(each.after != "|" for each in rest):
        return [command]
    return [first._replace(after=command.after), *rest, Command("|", ["xargs", *command.words[:-1]], [])]


def _without_if(commands: list[Command]) -> list[Command]:
    """Drops the keywords of `if TEST; then ...; fi`. With `else` or any other condition they stay, to be refused."""
    found = []
    for command in commands:
        match command.words:
            case ["if", test, argument, *rest] if test in TESTS and argument != "!":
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
        if test.after == ";" and test.words[1:2] == ["!"] and test.words[0] in TESTS and then.after in ("||", "&&"):
            commands[at] = test._replace(words=[test.words[0], *test.words[2:]])
            commands[at + 1] = then._replace(after="&&" if then.after == "||" else "||")
    return commands
