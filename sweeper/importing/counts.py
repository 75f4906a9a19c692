"""Reads the part of a pipe that spares the newest N names."""

import re

from sweeper.importing import echo
from sweeper.importing.job import Job, Stage
from sweeper.importing.notes import refuse
from sweeper.importing.shell import Word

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


def read_count(stages: list[Stage], oldest_first: bool) -> int:
    """Returns how many items the first stage spares."""
    text = str(stages[0]) if stages else "nothing"
    for form, shift in (_OLDEST_FIRST if oldest_first else _NEWEST_FIRST).items():
        if found := re.fullmatch(form, text):
            return max(int(found[1]) + shift, 0)
    hint = "only ls -t | tail -n +N and ls -tr | head -n -N keep the newest items; write keep_last yourself"
    return refuse(f"a pipe to {echo.stage([stages[0].name, *stages[0].arguments]) if stages else text}", hint)


def take_count_from_find(job: Job) -> int | None:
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
