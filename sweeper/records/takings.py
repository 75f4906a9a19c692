"""Who started each run that had something to take, and which rule took each item. Losing this never stops a sweep.

The file has a line of JSON for each run. Most runs take all under one rule, so only the exceptions are named.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from sweeper._text import encode
from sweeper.linux import files
from sweeper.records.state_file import Count, StateError, StateFile

EMPTIED = "EMPTIED"
"""The word for the key of a former path, whose entry a person deleted from the trash. The log names only the entry."""
_LARGEST_FILE = 8 << 20
_OLDER = ".1"


@dataclass
class Taking:
    started: Count
    """In whole seconds, as in the run's header."""
    user: str
    usual: dict[str, str]
    """From a word in the log, such as DELETED, to the rule of the items that are not named."""
    named: dict[str, str]
    """From a rule to the `item_key` of each of its items, joined by spaces."""


def item_key(word: str, path: str) -> str:
    return hashlib.blake2b(encode(f"{word} {path}"), digest_size=8).hexdigest()


def record_taking(state_dir: str, name: str, taking: Taking) -> bool:
    """Returns False if that could not be done. The caller holds the policy's lock."""
    file = _file(state_dir, name)
    try:
        with contextlib.suppress(FileNotFoundError):
            if os.lstat(file.path).st_size > _LARGEST_FILE:
                os.replace(file.path, file.path + _OLDER)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(file.path, flags, 0o640)
        try:
            files.write_all(descriptor, b"\n" + file.dump(taking))  # the newline ends a torn line
        finally:
            os.close(descriptor)
    except OSError:
        return False
    return True


def read_takings(state_dir: str, name: str) -> Iterator[Taking]:
    """Yields those that can be read."""
    file = _file(state_dir, name)
    for path in (file.path + _OLDER, file.path):
        with contextlib.suppress(OSError):
            for line in files.read_file(path).splitlines():
                with contextlib.suppress(StateError):
                    yield file.parse(line)


def _file(state_dir: str, name: str) -> StateFile[Taking]:
    return StateFile(os.path.join(state_dir, f"taken-{name}.jsonl"), Taking)
