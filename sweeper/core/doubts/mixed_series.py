"""`mixed-series`: a count covers the items of several producers, so that one can push out another's."""

import re
from collections import Counter
from itertools import chain

from sweeper._text import escape, some_of
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.problem import Problem
from sweeper.core.rules.producers import POOL
from sweeper.core.shapes import INCREMENTAL

_SAMPLE = 1000
_FULL = re.compile(r"(?<![a-z])full(?![a-z])", re.IGNORECASE)


def doubt(evidence: Evidence) -> Doubt | None:
    policy = evidence.policy
    if not evidence.takes_any or policy.group_by == "none" or policy.groups_by_shape:
        return None
    if policy.chain_start:
        return _in_chains(evidence)
    if not policy.counts_items or len(series := evidence.producers.series) < 2:
        return None
    if len(series) >= POOL and not (policy.keep_last or policy.calendar_slots):
        return None  # the limit of a pool
    if policy.grouped and not _share_stamps(evidence):
        return None  # the user has said what a series is, and only the parts of one backup contradict that
    named = escape(some_of([*series]))
    message = f"{evidence.where} has several series that are counted as one ({named}), so each keeps its own"
    return Doubt(Problem("mixed-series", f"{message}; {_fix(evidence)}"), is_harmless_if_idle=True, apart=series)


def _in_chains(evidence: Evidence) -> Doubt | None:
    """The full backups are several producers', so that one's would end another's chain."""
    if not (apart := evidence.chain_producers):
        return None
    first, second, *_ = map(escape, apart)
    message = (
        f"{evidence.where} has the full backups of several series ({first}, {second}), so each keeps its own chains; "
        'if they are parts of one backup, give name_format their date and set set_by = "stamp"; '
        'if they are separate jobs, group_by = "shape"; if they are one job, group_by = "none"'
    )
    return Doubt(Problem("mixed-series", message), is_harmless_if_idle=True, apart=apart)


def _share_stamps(evidence: Evidence) -> bool:
    names, series = evidence.producers.names, evidence.producers.series.values()
    # A huge series has kept no names. Its newest are evidence enough.
    newest = series if names else (each[-_SAMPLE:] for each in series)
    by_series = ({evidence.read(head).stamp for head in each} for each in newest)
    stamps = Counter(chain.from_iterable(by_series))
    return 2 * sum(count for count in stamps.values() if count > 1) > stamps.total()


def _fix(evidence: Evidence) -> str:
    series, found = evidence.producers.series, evidence.found
    if suffixes := _companion_suffixes(evidence):
        values = ", ".join(f'"{{name}}{escape(suffix)}"' for suffix in suffixes)
        return f"to have each follow its file, set companions = [{values}]"
    if (full := next(filter(None, map(_FULL.search, series)), None)) and any(map(INCREMENTAL.search, series)):
        return f'to have each incremental keep its full backup, set chain_start = "*{full[0]}*"'
    fields = found.readings_of(members[-1] for members in series.values()).fields
    keys = [key for key, values in fields.items() if len({*values} - {None}) == len(series)]
    parents = ((label, found.path_of(head).rpartition("/")[0]) for label, heads in series.items() for head in heads)
    if len(pairs := {*parents}) == len(series) == len({parent for _, parent in pairs}):
        keys.append("parent")
    fix = f'to keep it so, set group_by = "{keys[0] if keys and not evidence.policy.grouped else "shape"}"'
    if not evidence.policy.set_by and evidence.policy.clocks == ("name",) and not keys and _share_stamps(evidence):
        fix += '; if they are parts of one backup, set_by = "stamp"'
    return fix if evidence.policy.grouped else f'{fix}; to count them together, group_by = "none"'


def _companion_suffixes(evidence: Evidence) -> list[str]:
    """Returns what the newest name of each series adds to that of one other, if all are such."""
    item, *others = sorted(evidence.found.path_of(members[-1]) for members in evidence.producers.series.values())
    return [each.removeprefix(item) for each in others] if all(each.startswith(f"{item}.") for each in others) else []
