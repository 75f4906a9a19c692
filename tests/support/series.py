"""A root in memory, judged by the rules and then by the doubts."""

from array import array
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from sweeper.config.policy import FilesPolicy
from sweeper.core.decision import RootVetoes
from sweeper.core.doubts.evidence import Evidence
from sweeper.core.doubts.table import find_doubts
from sweeper.core.items import Health, Items
from sweeper.core.rules.judge import judge
from sweeper.core.rules.producers import group_by_shape
from sweeper.core.veto import Veto
from sweeper.stores.selection.names import read_paths
from tests.support.world import DAY

NOW = datetime(2026, 4, 22, 12, tzinfo=UTC).timestamp()  # a Wednesday


@dataclass
class Entry:
    name: str
    mtime: float
    size: int | None = 50_000
    """None for a directory."""
    lacks_marker: bool = False
    is_open: bool = False
    own_mtime: float | None = None


@dataclass
class Outcome:
    goes: set[str]
    doubted: set[str]
    """What would go without the doubts."""
    problems: list[str]
    messages: str


def named(pattern, days, now=NOW):
    """The name that a job gave `days` ago. In the pattern, `#` is a rising number."""
    return datetime.fromtimestamp(now - days * DAY, UTC).strftime(pattern).replace("#", str(round(1000 - days)))


def nightly(pattern, days, size=50_000, late=0, now=NOW, **facts):
    """An entry for each of some days ago, written `late` seconds after the time in its name."""
    return [Entry(named(pattern, day, now), now - day * DAY + late, size, **facts) for day in days]


def names(*lists):
    return {entry.name for entries in lists for entry in entries}


def policy_of(**keys):
    return FilesPolicy.model_validate({"root": "/r", "timezone": "UTC", **keys})


def scanned(entries, policy):
    """Returns the items of a root, and the entry of each."""
    formats = policy.name_format
    parsed = {each.name: formats and formats.parse(each.name, policy.timezone) for each in entries}
    rejected = [(each.name, each.mtime) for each in entries if formats and not parsed[each.name]]
    entries = [each for each in entries if not formats or parsed[each.name]]
    times = [parsed[each.name].end if policy.clocks == ("name",) else each.mtime for each in entries]
    items = Items(array("d", times), lambda index: f"/r/{entries[index].name}", "/r", rejected=rejected)
    if formats:
        items.read_paths = partial(read_paths, policy)
    items.own_mtime = lambda index: entries[index].own_mtime or entries[index].mtime
    items.file_size = lambda index: entries[index].size
    items.is_being_written = lambda index: entries[index].is_open
    groups = {}
    for index, each in enumerate(entries):
        if each.lacks_marker or (each.size is not None and each.size < (policy.valid_min_size or 0)):
            items.health[index] = Health.INVALID
        fields = {"parent": each.name.rpartition("/")[0], **(parsed[each.name].fields if formats else {})}
        if policy.group_by in fields:
            groups.setdefault(fields[policy.group_by], []).append(index)
    items.groups = groups or None
    group_by_shape(items, policy)
    return items, entries


def outcome(entries, policy=None, now=NOW, accepted=float("-inf"), is_short=False, **keys):
    policy = policy or policy_of(**keys)
    items, entries = scanned(entries, policy)
    vetoes = {index: Veto("in-use") for index, each in enumerate(entries) if each.is_open}
    decision = judge(items, policy, now, vetoes, None)

    def going():
        return {each.name for each, goes in zip(entries, decision.delete_mask, strict=True) if goes}

    by_rules = going()
    evidence = [Evidence(policy, items, decision, each, vetoes, lambda: accepted, None) for each in decision.series]
    findings = list(find_doubts(evidence, None, is_short))
    kept = {index for each in findings for index in (each.series.members if each.doubt.aborts else each.kept)}
    decision = decision.given(
        decision.rule_reasons, decision.vetoes.plus(RootVetoes(dict.fromkeys(kept, Veto("doubt"))), {})
    )
    problems = [each.doubt.problem for each in findings if each.doubt.problem]
    kinds = sorted({each.kind for each in problems})
    return Outcome(going(), by_rules - going(), kinds, "\n".join(each.message for each in problems))
