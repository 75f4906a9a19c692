"""Reads the commands around a cleanup roughly: what sort each is, and which paths it names."""

import os
import re
from collections.abc import Callable
from enum import IntEnum, auto
from typing import NamedTuple

from sweeper.importing import shell
from sweeper.importing.shell import ASSIGNMENT, Command

TOOLS = ("find", "ls", "tmpwatch", "tmpreaper")
TOOL = re.compile(rf"(?<![\w.-])({'|'.join(TOOLS)})(?![\w./-])")
KEYWORDS = ("if", "then", "else", "elif", "fi", "while", "until", "do", "done", "esac", "{", "}", "!", "function")
STAMP = "\0"
"""Stands for the present date in a path, which therefore names something new."""
# For each, the options that take a value, and how many operands come before the command.
WRAPPERS = {
    "nice": (("-n",), 0),
    "ionice": (("-c", "-n"), 0),
    "nohup": ((), 0),
    "time": ((), 0),
    "chronic": ((), 0),
    "exec": ((), 0),
    "env": ((), 0),
    "sudo": (("-u",), 0),
    "timeout": (("-k", "-s"), 1),
    "flock": (("-w", "-E"), 1),
}
_PREFIXES = (*WRAPPERS, "builtin", "command", "xargs")
_DUMPER = re.compile(r"(?:pg_|mysql|mariadb-|mongo|my|vz)(?:dump(?:all|er)?|basebackup)|(?:xtra|maria)backup|slapcat")
_HARMLESS_OPTIONS = {
    "set": r"(?:[-+][aeEuvxC]*(?:o (?:errexit|errtrace|nounset|pipefail|verbose|xtrace))? ?)*",
    "shopt": r"-s(?: (?:nullglob|dotglob|extglob|inherit_errexit))+",
}


class Sort(IntEnum):
    """A pipeline has the last of its commands' sorts."""

    QUIET = auto()
    """Changes no file, and does not fail."""
    READER = auto()
    DELETER = auto()
    UNKNOWN = auto()
    WRITER = auto()
    DUMPER = auto()
    CHANGER = auto()
    REFRESHER = auto()
    SHELL = auto()
    """Changes how later commands are read."""


_SORTS = {
    name: sort
    for sort, names in {
        Sort.QUIET: ": true echo printf logger date sleep mkdir umask trap hostname df wc sync cd pushd popd export "
        "readonly local declare basename dirname pwd whoami id uname readlink realpath mktemp "
        "unset for exit return set shopt",
        Sort.READER: "[ [[ test false case cat ls find du stat grep head tail sort cut awk tr mountpoint findmnt pgrep",
        Sort.DELETER: "rm rmdir unlink tmpwatch tmpreaper",
        Sort.WRITER: "tar zip cp rsync tee gzip pigz bzip2 xz zstd md5sum sha256sum",
        Sort.CHANGER: "mv ln chmod chown chgrp setfacl truncate mount umount",
        Sort.REFRESHER: "touch chattr",
        Sort.SHELL: "alias eval source . hash enable",
    }.items()
    for name in names.split()
}


class Statement(NamedTuple):
    name: str
    """Its program. The arguments can hold a secret."""
    sort: Sort
    outputs: tuple[str, ...] = ()
    """What it writes. These and `paths` are globs, and those that do not start with a slash could be anywhere."""
    paths: tuple[str, ...] = ()
    gates: bool = False
    """The cleanup runs only if it succeeds."""


def without_prefixes(words: list[str]) -> list[str]:
    """Returns a command from its program on, without keywords, assignments and wrappers."""
    at = 0
    while at < len(words):
        word, wrapper = words[at], os.path.basename(words[at])
        if not (word in KEYWORDS or ASSIGNMENT.match(word) or wrapper in _PREFIXES):
            break
        at += 1
        if wrapper in _PREFIXES:
            valued = r"-[ugksw]" if wrapper in ("sudo", "timeout", "flock") else r"-[cnIdPL]"
            while words[at:] and words[at].startswith("-"):
                at += 2 if re.fullmatch(valued, words[at]) else 1
            at += wrapper in ("timeout", "flock")
            if words[at : at + 1] == ["-c"]:
                return ["sh", *words[at:]]
    return words[at:]


def is_dumper(word: str) -> bool:
    return bool(_DUMPER.fullmatch(os.path.basename(word)))


def is_known(word: str) -> bool:
    return os.path.basename(word) in _SORTS or is_dumper(word)


def stops_on_error(words: list[str]) -> bool:
    """Returns whether a command has the shell stop at any later one that fails."""
    return bool(re.match(r"set .*(?:-[A-Za-z]*e|errexit)|trap .*\bERR\b", " ".join(without_prefixes(words)), re.S))


def sketch(typed: str, lookup: Callable[[str], str | None]) -> str:
    """Returns a word as a glob, with a wildcard for all that is unknown."""

    def fill(expansion: re.Match[str]) -> str:
        if re.fullmatch(r"""(?:\$\(|`)(?:\S*/)?date(?: -u)?(?: -I\w*| ['"]?\+[^|;]*)?[)`]""", expansion[0]):
            return STAMP
        name = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", expansion[0])
        return (name and lookup(name[1] or name[2])) or "*"

    return re.sub(r"""["'\\]""", "", re.sub(rf"{shell.EXPANSION}|^~[\w.-]*", fill, typed))


def read(pipeline: list[Command], lookup: Callable[[str], str | None], directory: str | None, gates: bool) -> Statement:
    sorts, outputs, paths = [(Sort.QUIET, "")], [], []
    for command in pipeline:
        written = (re.match(r"[0-9&]?>[>|]?[ \t]*([^&].*)", each, re.S) for each in command.redirections)
        outputs += [sketch(each[1], lookup) for each in written if each]
        if words := [sketch(word, lookup) for word in without_prefixes(command.words)]:
            name = os.path.basename(words[0])
            sorts += _sorts(name, words[1:])
            operands = _operands(name, words[1:])
            output = _output(name, words[1:], operands)
            outputs += output
            paths += [each for each in operands if each not in output]
    sort, name = max(reversed(sorts), key=lambda each: each[0])
    return Statement(name, sort, _absolute(outputs, directory), _absolute(paths, directory), gates)


def _sorts(name: str, arguments: list[str]) -> list[tuple[Sort, str]]:
    """Returns the sort of a command, and of those that it runs."""
    if name in _HARMLESS_OPTIONS and not re.fullmatch(_HARMLESS_OPTIONS[name], " ".join(arguments)):
        return [(Sort.SHELL, name)]
    found = [(Sort.DUMPER if is_dumper(name) else _SORTS.get(name, Sort.UNKNOWN), name)]
    if name == "find":
        run = [os.path.basename(arguments[at + 1]) for at, word in enumerate(arguments[:-1]) if word[:5] == "-exec"]
        found += [(_SORTS.get(each, Sort.UNKNOWN), each) for each in run]
        found += [(Sort.DELETER, name) for word in arguments if word == "-delete"]
    elif found[0][0] is Sort.UNKNOWN:  # as in `docker exec db pg_dump` and `sh -c 'touch x'`
        inner = " ".join(arguments).split()
        found += [(Sort.DUMPER, os.path.basename(word)) for word in inner if is_dumper(word)]
        found += [(Sort.REFRESHER, word) for word in inner if _SORTS.get(word) is Sort.REFRESHER]
    return found


def _operands(name: str, arguments: list[str]) -> list[str]:
    if name in ("chmod", "chown", "chgrp", "chattr"):
        named = [word for word in arguments if not re.fullmatch(r"-[Rfvch]+|--[a-z-]+", word)][1:]
        return [f"{word}/*" if {"-R", "--recursive"} & {*arguments} else word for word in named]
    if name == "find":
        arguments = arguments[: next((at for at, word in enumerate(arguments) if re.match("[-(!]", word)), None)]
    values = (word.partition("=")[2] if word.startswith("-") else word for word in arguments)
    return [word for word in values if word and word != "{}"]


def _output(name: str, arguments: list[str], operands: list[str]) -> list[str]:
    if name == "tar":
        options = (at for at, word in enumerate(arguments) if re.fullmatch(r"-?[A-Za-z]*f|--file", word))
        return arguments[next(options, len(arguments)) + 1 :][:1]
    if name == "tee" or is_dumper(name):
        return operands
    return operands[:1] if name == "zip" else operands[-1:] if name in ("cp", "rsync") else []


def _absolute(words: list[str], directory: str | None) -> tuple[str, ...]:
    paths = (word if word.startswith("*/") else os.path.join(directory or "", word) for word in words)
    return tuple(re.sub(r"([{},\\])", r"\\\1", os.path.normpath(path)) for path in paths)
