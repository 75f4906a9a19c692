"""Reads config files into TOML tables."""

import os
import re
import stat
import tomllib
import unicodedata
from typing import Any, NamedTuple

from sweeper.config import limits
from sweeper.errors import ConfigError, cause

STRAY_BYTE = "[\0\udc80-\udcff]"
"""Matches what `read_text` makes of a byte that is not UTF-8 text."""


class SourceFile(NamedTuple):
    """A config file as it was when read."""

    path: str
    owner: int
    mode: int


Document = tuple[SourceFile, dict[str, Any]]


def read_documents(path: str, drop_ins: bool) -> list[Document]:
    """The main file, then `conf.d/*.toml` beside it in name order."""
    documents, problems = [], []
    budget = limits.CONFIG_BYTES
    for each in (path, *(drop_in_files(path) if drop_ins else ())):
        try:
            source, text = read_text(each, budget)
            budget -= len(text)
            if budget < 0:
                raise ConfigError([f"{each}: the config is over the limit of {limits.CONFIG_BYTES >> 20} MiB"])
            documents.append((source, _parse(text)))
        except FileNotFoundError:
            problems.append(f"{each}: no such config file; create it, or name another with --config")
        except OSError as error:
            problems.append(f"{each}: cannot be read ({cause(error)}); check the path and its permissions")
        except (ValueError, RecursionError) as error:
            problems.append(f"{each}: not valid TOML: {error}")
    if problems:
        raise ConfigError(problems)
    return documents


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}; {_syntax_fix(text, str(error))}") from None


def _syntax_fix(text: str, message: str) -> str:
    """How to correct a TOML error. Before Python 3.14, only its message says where it is."""
    if message.startswith(("Cannot overwrite", "Cannot declare", "Duplicate")):
        return 'it is written twice; merge the two, and give several values as a list, like ["a", "b"]'
    if message.startswith("Unescaped"):
        return "put text that has a backslash in 'single quotes'"
    place = re.search(r"line (\d+), column (\d+)", message)
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if re.match(STRAY_BYTE, character):
        return "the file has a legacy encoding, or is UTF-16 or binary; save it as UTF-8"
    if not character.isascii():
        name = unicodedata.name(character, "character that is not ASCII").lower()
        return f"there is a {name} there; retype the line with plain spaces and straight quotes"
    return 'write each line like max_age = "7d", with text in straight quotes'


def drop_in_files(path: str) -> list[str]:
    directory = os.path.join(os.path.dirname(path), "conf.d")
    try:
        names = sorted(os.listdir(directory))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise ConfigError([f"{directory}: cannot be read ({cause(error)}); check its permissions"]) from None
    return [os.path.join(directory, name) for name in names if name.endswith(".toml") and name[0] != "."]


def read_text(path: str, budget: int) -> tuple[SourceFile, str]:
    """Stray bytes are kept: they are harmless in a comment, and elsewhere are refused with their line or key."""
    with open(path, encoding="utf-8-sig", errors="surrogateescape", opener=_open_at_once) as file:
        status = os.fstat(file.fileno())
        return SourceFile(path, status.st_uid, stat.S_IMODE(status.st_mode)), file.read(budget + 1)


def _open_at_once(path: str, flags: int) -> int:
    """A FIFO with no writer must not hang an unattended run."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor
