"""Compares two versions of a policy: which keys differ, and whether the new one can only take less."""

import os
from collections.abc import Iterator
from typing import Any

from sweeper.config.fields import ALL
from sweeper.config.keys import Keys, keys_of
from sweeper.config.locations import PathGlob
from sweeper.config.policy import CALENDAR_RULES, KEEP_RULES, Policy, SelectingPolicy
from sweeper.config.units import Share

_RULES_AND_FLOORS = (*KEEP_RULES, "min_age", "min_keep", "keep_first")
_ANY = float("inf")


def rules_among(policy: Policy, keys: Keys) -> Keys:
    """Returns those of a policy's keys that can change what goes. A preset's values count as its own."""
    known = policy.model_fields
    return {name: value for name, value in keys.items() if known[name].is_rule}


def changed_keys(old: Policy, new: Policy) -> list[str]:
    """Returns the rules that differ in meaning: "1w" is "7d", and a list has no order."""
    if old.kind != new.kind:
        return ["kind"]
    rules = (name for name, key in new.model_fields.items() if key.is_rule)
    return [key for key in rules if _meaning(getattr(old, key)) != _meaning(getattr(new, key))]


def can_only_take_less(old: Policy, new: Policy, *, has_links: bool = False) -> bool:
    """Whether the new rules keep all that the old ones keep, on any day. False where that is not certain.

    `has_links` says that the new rules select a symlink, which goes by its own age once its item is out of sight.
    """
    keys = changed_keys(old, new)
    if has_links and not {"root", "match", "exclude"}.isdisjoint(keys):
        return False
    if any(each.arrangement or each.calendar == "borg" for each in (old, new)):
        # Here an item that is no longer seen can free others, and what a rule adds is not what a limit takes first.
        is_limited = old.takes_kept_items or new.takes_kept_items
        if not {*keys} <= {*_how_items_go(old, new), "max_delete", *(() if is_limited else _RULES_AND_FLOORS)}:
            return False
    return all(_is_gentler(key, old, new) for key in keys)


def harsher_removal(old: Policy, new: Policy) -> list[str]:
    """Returns the keys by which even an item that both versions take would go with less care, or take more along."""
    differing = (key for key in _how_items_go(old, new) if _how(old, key) != _how(new, key))
    return [key for key in differing if old.kind != new.kind or not _is_gentler(key, old, new)]


def _how_items_go(old: Policy, new: Policy) -> list[str]:
    return [name for name, key in keys_of(type(old), type(new)).items() if key.is_how_items_go]


def _how(policy: Policy, key: str) -> object:
    return getattr(policy, key, None) or None


def _meaning(value: Any) -> Any:
    return frozenset(value) if type(value) is tuple else value


def _is_gentler(key: str, old: Policy, new: Policy) -> bool:
    """Under a limit, keeping one item can take another, so most keys are gentler only without certain limits."""
    before, after = getattr(old, key), getattr(new, key)
    limits = {each for each in ("max_count", "max_total_size", "min_free") if _is_set(each, old, new)}
    in_bytes = bool(limits - {"max_count"})
    rules = {each for each in KEEP_RULES if _is_set(each, old, new)}
    has_invalid = _is_set("valid_marker", old, new) or _is_set("valid_min_size", old, new)
    by_age_alone = rules <= {"max_age"} and not has_invalid  # invalid items go before older valid ones
    match key:
        case "max_age" if after is None and has_invalid:
            return False  # it is the only keep rule that holds invalid items
        case _ if key in CALENDAR_RULES and before and after == ALL and new.calendar == "borg":
            return False  # only a number keeps the oldest item too
        case _ if key in KEEP_RULES:
            keeps_more = not new.has_keep_rule or (old.has_keep_rule and (after or 0) > (before or 0))
            # If the rules keep just the newest items, a limit takes the additional ones first.
            return keeps_more and (by_age_alone if in_bytes else not limits or rules <= {"max_age", "keep_last"})
        case "min_age":
            # Unset, it is a day for invalid items.
            least = before or (86400 if has_invalid else 0)
            return (after or 0) >= least and (by_age_alone or not in_bytes)
        case "min_keep":
            return not in_bytes and new.floor >= old.floor and (after is not None or before == 0)
        case "keep_first":
            return not limits and after > before
        case "max_count" | "max_size":
            return not in_bytes and (after or _ANY) > (before or _ANY)
        case "max_total_size":
            return "min_free" not in limits and (after or _ANY) > (before or _ANY)
        case "min_free":
            return after is None or _is_lower(after, before)
        case "max_delete":
            return before is None or _is_lower(after, before)
        case "root":
            return "min_free" not in limits and {*after} < {*before} and not any(_nested(before, after))
        case "match":
            # A deeper pattern can select the parts of what was one item.
            is_flat = all(len(pattern) == 1 and pattern != ("**",) for pattern in before or ())
            return not limits and is_flat and after is not None and {*after} < {*(before or ())}
        case "exclude" | "exclude_owner":
            return not limits and {*after} > {*before} and (key == "exclude" or _can_narrow(new))
        case "owner":
            return not limits and bool(after) and (not before or {*after} < {*before}) and _can_narrow(new)
        case "larger_than":
            return not limits and after is not None and (before is None or after > before) and _can_narrow(new)
        case "smaller_than":
            return not limits and (after or _ANY) < (before or _ANY) and _can_narrow(new)
        case "disposable":
            return not limits and {*after} < {*before}
        case "discard_unsaved":
            return not limits and not after
        case "keep_marker_scope":
            return not limits and after == "all"
        case "current" | "keep_links":
            return not in_bytes and {*after} > {*before}
        case "allow_tier":
            return not in_bytes and {*after} < {*before}
        case "active":
            return not in_bytes and before is None
        case "move_to_require_file":
            return before is None
        case "require_file":
            return not limits and before is None
        case "delete_branch":
            return {*after} <= {*before}
        case "backup_keep" | "trash":
            return bool((after or 0) > (before or 0))
        case "review" | "backup" | "require_in_use_check":
            return bool(after)
        case "missing_ok" | "prune_empty_dirs" | "copytruncate":
            return not after
    return False


def _can_narrow(policy: Policy) -> bool:
    """Whether the policy selects no links. A link whose item is no longer selected would be judged by its own age."""
    return isinstance(policy, SelectingPolicy) and policy.type in ("file", "dir", "empty_dir")


def _is_set(key: str, *policies: Policy) -> bool:
    return any(getattr(policy, key, None) is not None for policy in policies)


def _is_lower(one: int | Share | None, other: int | Share | None) -> bool:
    if isinstance(one, Share) and isinstance(other, Share):
        return one.percent < other.percent
    return isinstance(one, int) and isinstance(other, int) and one < other


def _nested(before: tuple[PathGlob, ...], after: tuple[PathGlob, ...]) -> Iterator[bool]:
    """Yields whether a dropped root lies in a remaining one, from which it protected its items."""
    for dropped in {*before} - {*after}:
        yield from (os.path.commonpath([dropped.base, each.base]) in (dropped.base, each.base) for each in after)
