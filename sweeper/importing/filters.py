"""Turns find's -size, -empty, -user and -uid into the keys that select by size and owner."""

import math
import re
from typing import NamedTuple

from sweeper.importing.logic import Test
from sweeper.importing.notes import refuse

_UNITS = {"c": 1, "w": 2, "b": 512, "": 512, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Filters(NamedTuple):
    """The fields are keys of a policy."""

    larger_than: str | None
    smaller_than: str | None
    owner: tuple[str, ...]
    exclude_owner: tuple[str, ...]


def read_filters(tests: list[Test], type_: str) -> Filters | None:
    """Returns None if nothing can pass."""
    ranges = [_sizes(test) for test in tests if test.name in ("-size", "-empty") and type_ == "file"]
    least, most = max((each[0] for each in ranges), default=0), min((each[1] for each in ranges), default=math.inf)
    users = [test for test in tests if test.name in ("-user", "-uid")]
    for test in users:
        if test.name == "-uid" and not re.fullmatch("[0-9]+", test.value):
            refuse(str(test), "it needs one uid, like -uid 1000")
    wanted, unwanted = (tuple({test.value: 0 for test in users if test.holds is holds}) for holds in (True, False))
    if least > most or len(wanted) > 1 or {*wanted} & {*unwanted}:
        return None
    larger, smaller = _size(least - 1) if least else None, _size(int(most) + 1) if most < math.inf else None
    return Filters(larger, smaller, wanted, unwanted)


def _sizes(test: Test) -> tuple[int, float]:
    """Returns the least and the most bytes that pass. find rounds up to its unit, so -size -1M is only 0 bytes."""
    found = re.fullmatch(r"([-+]?)([0-9]{1,15})([cwbkMG]?)", "0" if test.name == "-empty" else test.value)
    if found is None:
        refuse(str(test), "it needs a number and one of the units c, k, M and G, like +100M")
    sign, count, unit = found[1], int(found[2]), _UNITS[found[3]]
    least = {"+": count * unit + 1, "-": 0, "": max((count - 1) * unit + 1, 0)}[sign]
    most = {"+": math.inf, "-": (count - 1) * unit, "": count * unit}[sign]
    if test.holds:
        return least, most
    if least and not sign:
        refuse(str(test), "a policy selects one range of sizes; write a line with + and one with -")
    return (0, least - 1) if least else (max(int(most) + 1, 0), math.inf)


def _size(count: int) -> str:
    units = (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1))
    unit, length = next(each for each in units if count % each[1] == 0 and (count or each[1] == 1))
    return f"{count // length}{unit}"
