"""Adds up the trash by policy and by run, for the views."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sweeper._text import escape, human_size, plural, utc_stamp
from sweeper.config.model import Config
from sweeper.operations.trash.contents import Loaded, find_trash


@dataclass
class Totals:
    """Some of the trash. A companion counts as an item, as it does in a run."""

    found: list[Loaded] = field(default_factory=list)
    """Oldest first."""

    @property
    def items(self) -> int:
        return sum(len(each.numbers) for each in self.found)

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.found)

    @property
    def expires(self) -> float | None:
        """When the first of it may be deleted. None if no run will delete any."""
        return min((each.batch.expires for each in self.found if each.batch.expires is not None), default=None)

    @property
    def orphaned(self) -> list[str]:
        """Each reason why no run will delete some of it."""
        return list(dict.fromkeys(filter(None, (each.batch.orphaned for each in self.found))))

    def __str__(self) -> str:
        return f"{plural(self.items, 'item')} ({human_size(self.bytes)})"

    def runs(self) -> dict[str, "Totals"]:
        runs: dict[str, Totals] = {}
        for loaded in self.found:
            runs.setdefault(loaded.batch.header.run, Totals()).found.append(loaded)
        return runs

    def as_dict(self) -> dict[str, Any]:
        expires = None if self.expires is None else utc_stamp(self.expires)
        return {"items": self.items, "bytes": self.bytes, "expires": expires, "orphaned": self.orphaned}


def by_policy(found: Iterable[Loaded]) -> dict[str, Totals]:
    policies: dict[str, Totals] = {}
    for loaded in found:
        policies.setdefault(loaded.batch.header.policy, Totals()).found.append(loaded)
    return policies


def read_totals(config: Config, names: Sequence[str] | None) -> tuple[dict[str, Totals], list[str]]:
    """Returns the trash of the named policies, or of all, present or gone, and what could not be read."""
    trash = find_trash(config)
    chosen = [batch for batch in trash.batches if names is None or batch.header.policy in names]
    return by_policy(trash.load(chosen)), trash.problems


def totals_of(config: Config, name: str) -> Totals:
    """Returns what one policy has in the places where it keeps its trash now."""
    trash = find_trash(replace(config, policies={name: config.policies[name]}), remembered=False)
    return Totals(list(trash.load(batch for batch in trash.batches if batch.header.policy == name)))


def orphan_warning(config: Config, name: str, totals: Totals) -> str | None:
    if not (reasons := totals.orphaned):
        return None
    left = Totals([each for each in totals.found if each.batch.orphaned])
    return (
        f"no run will delete {left} in the trash of {escape(name)}, as {' and '.join(reasons)}; "
        f"restore it, or run: {config.command('trash', '--empty', '--execute', '-p', name)}"
    )
