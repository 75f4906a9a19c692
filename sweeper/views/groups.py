"""A long plan in a few lines: what goes and what stays in each group."""

from collections.abc import Sequence
from typing import NamedTuple

from sweeper._text import escape, human_size
from sweeper.core.decision import Series
from sweeper.core.plan import RootPlan
from sweeper.core.weight import Freed, combined
from sweeper.terminal.screen import Screen
from sweeper.views.preview import Preview
from sweeper.views.wording import age_in_words

_MOST_ROWS = 15


class _Group(NamedTuple):
    label: str
    going: int
    size: int
    staying: int
    oldest_kept: float | None


def show_groups(screen: Screen, preview: Preview) -> None:
    """Those that lose the most come first. Beyond a screenful, the rest share one row."""
    assert preview.plan
    several = len(preview.roots) > 1
    found = (_group(root, series, several) for root in preview.roots for series in root.decision.series)
    groups = sorted(found, key=lambda group: (-group.size, -group.going))
    if len(groups) > _MOST_ROWS:
        groups[_MOST_ROWS - 1 :] = [_joined(groups[_MOST_ROWS - 1 :])]
    rows = [
        (
            str(each.going + each.staying),
            str(each.going),
            human_size(each.size) if preview.has_sizes else "-",
            str(each.staying),
            "-" if each.oldest_kept is None else age_in_words(each.oldest_kept, preview.plan.now),
            each.label,
        )
        for each in groups
    ]
    screen.table(("ITEMS", "WOULD GO", "THEIR SIZE", "STAY", "OLDEST KEPT", "GROUP"), ">>>><", rows)


def _group(root: RootPlan, series: Series, with_root: bool) -> _Group:
    inventory, mask = root.inventory, root.delete_mask
    going = [index for index in series.members if mask[index]]
    oldest = min((inventory.items.times[index] for index in series.members if not mask[index]), default=None)
    label = series.group if series.group and not with_root else series.label
    freed = Freed()
    freed.add(combined(map(inventory.weigh, going)))
    return _Group(escape(label), len(going), freed.bytes, len(series.members) - len(going), oldest)


def _joined(groups: Sequence[_Group]) -> _Group:
    return _Group(
        f"({len(groups)} more)",
        sum(each.going for each in groups),
        sum(each.size for each in groups),
        sum(each.staying for each in groups),
        min((each.oldest_kept for each in groups if each.oldest_kept is not None), default=None),
    )
