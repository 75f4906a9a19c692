"""What an `rm`, or the `xargs` that runs one, does with the names that it is given."""

import os
import re
from enum import Enum, auto
from typing import NamedTuple

from sweeper.importing import garbling
from sweeper.importing.notes import refuse

_OPTIONS = {
    "rm": r"-[rRfvd]+|--(?:recursive|force|verbose|dir|one-file-system|preserve-root)?",
    "rmdir": r"-v|--(?:verbose|ignore-fail-on-non-empty)?",
    "unlink": "--",
    "gzip": r"-[1-9fnqv]+|--(?:best|fast|force|quiet|verbose)?",
}
_HINTS = {"mv": 'mv flattens paths and overwrites; write action = "move" and move_to yourself'}
_OTHER_RM = "a policy takes just what it selects, without asking; remove that word"
_OTHER_GZIP = "a policy can only replace a file by NAME.gz; keep this line in cron"
_XARGS_SWITCH = re.compile(r"-[0rt]+|--(?:null|no-run-if-empty|verbose|max-(?:args|procs)=[0-9]+)|-[0rt]*[nPLs][0-9]+")


class RemovalMode(Enum):
    NO_DIRECTORIES = auto()
    """A plain rm."""
    EMPTY_DIRECTORIES = auto()
    """rmdir."""
    NON_RECURSIVE = auto()
    """-delete or rm -d: anything but a directory that has contents."""
    RECURSIVE = auto()
    COMPRESS = auto()
    """gzip, which replaces each regular file."""


def read_command(words: list[str], placeholder: str | None, one_by_one: bool) -> RemovalMode:
    """Parses `rm` or its like. `placeholder` stands for the names, and is None if they are appended."""
    words = words[words[:1] == ["sudo"] :]
    name, options = os.path.basename(words[0]) if words else "echo", words[1:]
    if name not in _OPTIONS:
        refuse(name, _HINTS.get(name, "a policy runs no commands; keep this one in cron"))
    if placeholder and (not options or options.pop() != placeholder):
        refuse(" ".join(words), f"{name} must end with {placeholder}, by itself")
    for number, option in enumerate(options):
        if not re.fullmatch(_OPTIONS[name], option) or "--" in options[:number]:
            refuse(f"{name} {option}", _OTHER_GZIP if name == "gzip" else _OTHER_RM)
    if name == "unlink" and not one_by_one:
        refuse("unlink with several names", "it takes only one, so the line fails and deletes nothing; write rm")
    if name == "gzip":
        return RemovalMode.COMPRESS
    if any(re.fullmatch(r"--recursive|-\w*[rR]\w*", option) for option in options):
        return RemovalMode.RECURSIVE
    if any(re.fullmatch(r"--dir|-\w*d\w*", option) for option in options):
        return RemovalMode.NON_RECURSIVE
    return RemovalMode.EMPTY_DIRECTORIES if name == "rmdir" else RemovalMode.NO_DIRECTORIES


class Xargs(NamedTuple):
    command: list[str]
    placeholder: str | None
    one_by_one: bool
    garbled: tuple[str, ...]


def read_xargs(words: list[str], printer: str) -> Xargs:
    """Parses the arguments of `xargs`. `printer` is -print0 if the names end in NUL, and -print otherwise."""
    words, placeholder, null, by_line = list(words), None, False, False
    options = " ".join(words)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        null |= bool(re.match(r"--null|-[rt]*0", option))
        if option == "-i" or option.startswith("-I"):
            placeholder = "{}" if option == "-i" else option[2:] or (words.pop(0) if words else None)
        elif delimiter := re.fullmatch(r"(?:-r?d|--delimiter=)(.*)", option):
            by_line = (delimiter[1] or (words.pop(0) if words else "")) == "\\n"
            if not by_line or null:
                refuse(f"xargs {option}", "only -d '\\n' is known")
        elif option in ("-n", "-P", "-L", "-s"):
            del words[:1]
        elif not _XARGS_SWITCH.fullmatch(option):
            refuse(f"xargs {option}", "remove it, or use find's -delete")
    if null != (printer == "-print0"):
        refuse(f"{printer} | xargs{' -0' * null}", "xargs misreads those names; -print0 and -0 go together")
    one_by_one = placeholder is not None or bool(re.search(r"(?:-\w*n ?|--max-args=)1\b", options))
    whole_lines = placeholder is not None and "-L" not in options
    garbled = garbling.LINE_BREAKS if by_line else garbling.QUOTES if whole_lines else garbling.BLANKS
    return Xargs(words, placeholder, one_by_one, () if null else garbled)
