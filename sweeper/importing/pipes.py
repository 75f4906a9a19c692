"""What becomes of the names that a command lists: how many a pipe spares, which it garbles, and how the rest go."""

import os
import re
from enum import Enum, auto

from sweeper.importing import crontab
from sweeper.importing.job import ImportJob, PipeStage
from sweeper.importing.notes import refuse
from sweeper.importing.shell import Word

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
# The names that a pipe to xargs garbles. The line left those files, and so does its policy.
LINE_BREAKS = ("*[[:cntrl:]]*",)
QUOTES = (*LINE_BREAKS, "*['\"\\\\]*", "[[:blank:]]*", "*[[:blank:]]")
"""For `xargs -I` and `read`, which take whole lines."""
BLANKS = ("*[[:space:]'\"\\\\]*",)
TIES = "Of items with the very same time, as many stay, but the line may keep other ones."
_COUNT = "([0-9]{1,9})"
# The commands that drop the lines to keep, each with what to add to its number to get how many those are.
_NEWEST_FIRST = {
    rf"tail (?:-n ?|--lines[= ])?\+{_COUNT}": -1,
    rf"awk NR ?> ?{_COUNT}(?: ?\{{ ?print(?: \$0)? ?\}})?": 0,
    rf"sed (?:-e )?1,{_COUNT}d": 0,
    rf"sed -n {_COUNT},\$p": -1,
}
_OLDEST_FIRST = {rf"head (?:-n ?|--lines[= ])-{_COUNT}": 0}
_TIME_AND_PATH = ["-printf", "%T@ %p\\n"]
_SORT = re.compile(r"sort (-n|-rn|-nr|-n -r|-r -n)")
_CUT = re.compile(r"cut -d {2,3}-f ?2-|cut -f ?2- -d {1,2}")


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


def read_xargs(words: list[str], printer: str) -> tuple[list[str], str | None, bool, tuple[str, ...]]:
    """Parses the arguments of `xargs` into those of `read_command`, and globs for the names that it garbles.

    `printer` is -print0 if the names end in NUL, and -print otherwise.
    """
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
        refuse(f"{printer} | xargs{' -0' if null else ''}", "xargs misreads those names; -print0 and -0 go together")
    one_by_one = placeholder is not None or bool(re.search(r"(?:-\w*n ?|--max-args=)1\b", options))
    whole_lines = placeholder is not None and "-L" not in options
    garbled = LINE_BREAKS if by_line else QUOTES if whole_lines else BLANKS
    return words, placeholder, one_by_one, () if null else garbled


def read_count(stages: list[PipeStage], oldest_first: bool) -> int:
    """Returns how many items the first stage spares."""
    text = str(stages[0]) if stages else "nothing"
    for form, shift in (_OLDEST_FIRST if oldest_first else _NEWEST_FIRST).items():
        if found := re.fullmatch(form, text):
            return max(int(found[1]) + shift, 0)
    hint = "only ls -t | tail -n +N and ls -tr | head -n -N keep the newest items; write keep_last yourself"
    return refuse(f"a pipe to {crontab.shown_stage([stages[0].name, *stages[0].arguments]) if stages else text}", hint)


def take_count_from_find(job: ImportJob) -> int | None:
    """Reduces `find -printf '%T@ %p\\n' | sort -rn | tail | cut | xargs` to `find | xargs`, and returns the count."""
    if [word.text for word in job.arguments[-2:]] != _TIME_AND_PATH or len(job.stages) != 4:
        return None
    order, counts = _SORT.fullmatch(str(job.stages[0])), [s for s in job.stages[1:3] if not _CUT.fullmatch(str(s))]
    if order is None or len(counts) != 1:
        return None
    if any(word.text.startswith("-print") or word.text == "-ls" for word in job.arguments[:-2]):
        refuse("a second -print before a count", "it changes what is counted; remove it")
    job.arguments[-2:], job.stages = [Word("-print", "-print")], job.stages[3:]
    return read_count(counts, oldest_first="r" not in order[1])
