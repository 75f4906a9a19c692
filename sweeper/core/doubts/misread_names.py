"""`name_format` fits some names, but reads their dates wrongly, or rejects all the newest."""

import re
from itertools import filterfalse, islice, pairwise

from sweeper._text import escape, plural
from sweeper.config.name_format import NameFormats, parse_name_formats
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.problem import Problem
from sweeper.core.shapes import read_name

_DAY = 86400.0
_FEWEST = 2
_SAMPLE = 20
_SWAP = {"m": "d", "d": "m", "%": "%"}


def doubt(evidence: Evidence) -> Doubt | None:
    formats = evidence.policy.name_format
    if not formats or not evidence.heads:
        return None
    if fault := _swapped(evidence, formats) or _impossible(evidence, formats):
        message = f"name_format misreads the dates in {escape(evidence.found.root)}, so nothing goes: {fault}"
        return Doubt(Problem("nothing-selected", message), keeps=evidence.series.members)
    return _newest_rejected(evidence, formats) if evidence.series is evidence.decision.series[0] else None


def _swapped(evidence: Evidence, formats: NameFormats) -> str | None:
    """Up to the 12th both readings parse, and only the files' own times tell which is right."""
    texts = [each.text for each in formats.formats]
    others = [re.sub(r"%(-?)([md%])", lambda code: f"%{code[1]}{_SWAP[code[2]]}", text) for text in texts]
    if others == texts:
        return None
    try:
        swapped, zone = parse_name_formats(others), evidence.policy.timezone
    except ValueError:  # it has a month and no day
        return None
    fix = f'write name_format = "{escape(others[0])}"'
    if len(fitting := [name for name, _ in evidence.found.rejected if swapped.parse(name, zone)]) >= _FEWEST:
        return f"{escape(fitting[0])} fits only with day and month swapped; {fix}"

    def agrees(reader: NameFormats, index: int) -> bool:
        name = "/".join(evidence.found.path_of(index).split("/")[-formats.depth :])
        parsed, written = reader.parse(name, zone), evidence.found.own_mtime(index)
        return bool(written and parsed and parsed.start and abs(written - parsed.start) < 2 * _DAY)

    # Read wrongly, some dates lie in the future, and those items are not among the heads.
    sample = list(islice(filterfalse(evidence.found.roles.__contains__, reversed(evidence.series.members)), _SAMPLE))
    votes = sum(agrees(swapped, index) - agrees(formats, index) for index in sample)
    if votes >= _FEWEST and 2 * votes >= len(sample):
        return f"the items were written on the days that their names give with day and month swapped; {fix}"
    return None


def _impossible(evidence: Evidence, formats: NameFormats) -> str | None:
    """Most names that have the format's layout give a date that does not exist."""
    alike = [name for name, _ in evidence.found.rejected if any(each.regex.fullmatch(name) for each in formats.formats)]
    if len(alike) >= _FEWEST and len(alike) > len(evidence.found) - len(evidence.found.roles):
        return f"{plural(len(alike), 'name')} such as {escape(alike[0])} would give no real date; correct the format"
    return None


def _newest_rejected(evidence: Evidence, formats: NameFormats) -> Doubt | None:
    """The producer has changed its names: the accepted ones have ended, and others have taken over."""
    found = evidence.found
    if len(found.rejected) < _FEWEST:
        return None
    newest = sorted(filterfalse(found.roles.__contains__, range(len(found))), key=found.times.__getitem__)[-_SAMPLE:]
    times = sorted(found.own_mtime(index) or found.times[index] for index in newest)
    last, pause = times[-1], max((later - earlier for earlier, later in pairwise(times)), default=_DAY)
    by_shape: dict[str, list[tuple[float, str]]] = {}
    for name, time in found.rejected:
        by_shape.setdefault(read_name(name).shape, []).append((time, name))
    for alike in by_shape.values():
        time, name = max(alike)
        if len(alike) >= _FEWEST and min(alike)[0] > last and time - last > 1.5 * max(pause, _DAY):
            mismatch = escape(f'"{name}" stops matching {formats.mismatch(name)}')
            message = f"name_format rejects the newest {len(alike)} entries in {escape(found.root)}, which pile up"
            fix = "add a format for them to name_format, or exclude them"
            return Doubt(Problem("nothing-selected", f"{message}: {mismatch}; {fix}"))
    return None
