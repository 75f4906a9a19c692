"""Finds the companions whose item is gone. No run deletes them, so they would pile up unseen."""

from collections.abc import Iterator, Sequence

from sweeper._text import escape, plural
from sweeper.config.globs import Matcher
from sweeper.config.policy import SelectingPolicy
from sweeper.stores.files.select import parse_name


def orphans_among(
    names: set[str], policy: SelectingPolicy, parts: tuple[str, ...], match: Matcher, exclude: Matcher
) -> Iterator[str]:
    """Yields those names in a directory whose item, if it were there, would be selected by its name."""

    def is_wanted(item: str) -> bool:
        is_matched = match.test(item) and not exclude.test(item)
        return bool(is_matched and (not policy.name_format or parse_name(policy, parts, item)))

    for name in names:
        items = [
            name[len(before) : len(name) - len(after)]
            for before, after in policy.companions
            if len(name) > len(before + after) and name.startswith(before) and name.endswith(after)
        ]
        is_alone = names.isdisjoint(items) and any(map(is_wanted, items))
        if is_alone and not exclude.test(name):
            yield name


def orphans_note(paths: Sequence[str], root: str) -> str:
    return (
        f"{plural(len(paths), 'orphaned companion')} in {escape(root)}, which no run deletes as the item is gone: "
        f"{escape(min(paths))}" + f" and {len(paths) - 1} more (scan --all lists them)" * (len(paths) > 1)
    )
