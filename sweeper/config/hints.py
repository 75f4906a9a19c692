"""What to say about a key or a kind that does not exist.

Following a hint must never delete more than was meant. So no hint says to remove a key, which may have been meant to
protect something, none guesses further than one slip of the fingers, and a key that deletes comes with what it does.
"""

from collections.abc import Collection, Mapping

from sweeper.config import spelling
from sweeper.config.aliases import AREA_NAMES, POLICY_NAMES, SETTING_NAMES, Advice
from sweeper.config.keys import Key, Model, keys_of
from sweeper.config.model import SECTIONS, Areas, Settings
from sweeper.config.policy import CALENDAR_RULES, KEEP_RULES, KINDS, LIMITS, Policy

_EFFECTS = {
    "max_age": 'It keeps what is younger than a time like "30d", and lets the rest go',
    "keep_last": "It keeps that many of the newest items, and lets the rest go",
    **dict.fromkeys(CALENDAR_RULES, "It keeps one item for each of that many periods, and lets the rest go"),
    "max_count": "It deletes the oldest items over that number, even ones that a keep rule holds",
    "max_total_size": "It deletes the oldest items until all fit in that size, even ones that a keep rule holds",
    "min_free": "It deletes the oldest items until that much is free, even ones that a keep rule holds",
    "max_size": "It archives and empties every larger file",
    "valid_marker": "Items without it lose the protection of counts and floors",
    "valid_min_size": "Smaller items lose the protection of counts and floors",
    "action": 'Set it to "compress" or "move"; without it, due items are deleted',
    "move_to": 'It needs action = "move"',
    "companions": "They are deleted with their item",
    "discard_unsaved": "It deletes uncommitted and unpushed work",
    "disposable": "Such files then no longer keep a worktree",
    "delete_branch": "It deletes branches with their worktrees",
    "allow_tier": "It lets the policy delete in protected areas",
    "copytruncate": "It can lose lines",
    "where": "It is an SQL condition for the rows that may go, so it must be false for those to keep",
    "scratch": "Any policy may delete there",
    "disposable_generated": "Any policy may delete there",
    "forbidden": "It protects nothing; 'external' does",
}
_FLOORS = {"max_age": "min_age", "keep_last": "min_keep"}
_SECTION_NAMES: dict[type[Model], dict[str, Advice]] = {Areas: AREA_NAMES, Settings: SETTING_NAMES}
_SEE_MANUAL = "the manual's configuration pages have the keys of each kind"


def unknown_key(model: type[Model], key: str, table: Mapping[str, object]) -> str:
    """The message for a key that `model` lacks. `table` holds the keys that were written with it."""
    if not issubclass(model, Policy):
        hint = _suggest(key, model.model_fields, _SECTION_NAMES.get(model, {}), ()) or _elsewhere(key)
        return f"unknown key; {hint or 'the keys here are ' + ', '.join(model.model_fields)}"
    hint = _forgotten_kind(key, table) or _suggest(key, model.model_fields, POLICY_NAMES, table)
    if key in _policy_keys():
        return f"does not apply to this kind; {hint or _SEE_MANUAL}"
    return f"unknown key; {hint or _section_of(key) or _SEE_MANUAL}"


def unknown_top_level_key(key: str) -> str:
    hint = spelling.did_you_mean("policy" if key == "policies" else key, ["policy", "version", "defaults", *SECTIONS])
    return f"unknown key; {hint or _elsewhere(key) or 'put it under [settings] or [policy.NAME]'}"


def unknown_default(key: str) -> str:
    """The message for a key under [defaults] that no kind has."""
    shared = [name for name, each in _policy_keys().items() if not each.is_per_policy]
    hint = _suggest(key, shared, POLICY_NAMES, ()) or _section_of(key)
    return f"unknown key; {hint or _SEE_MANUAL}"


def unknown_kind(value: object) -> str:
    """The message for a `kind` that does not exist. "file" and "logs" must not lead to the kind that empties files."""
    hint = spelling.did_you_mean(str(value), KINDS) or "files and directories are of kind 'paths', the default"
    return f"{value!r} is not one of {', '.join(KINDS)}; {hint}"


def _policy_keys() -> Mapping[str, Key]:
    return keys_of(*KINDS.values())


def _suggest(key: str, own: Collection[str], foreign: Mapping[str, Advice], written: Collection[str]) -> str | None:
    """The hint for the names that are nearest to `key`, if they agree."""
    names = {**foreign, **{each: Advice((each,)) for each in own}}
    nearest = spelling.nearest(key, names)
    # A real key is likelier than another tool's name, unless the slip is in its "min" or "max".
    likeliest = [name for name in nearest if name in own and name[:3] == key[:3]] or nearest
    hints = {_advise(name, names[name], own, written) for name in likeliest}
    return hints.pop() if len(hints) == 1 else None


def _advise(name: str, advice: Advice, own: Collection[str], written: Collection[str]) -> str | None:
    key = next((each for each in advice.keys if each in own), None)
    if key is None:
        return advice.otherwise or None
    # Beside limits alone, "keep" may ask for a floor, and the first keep rule would delete all that it does not hold.
    only_limits = any(each in written for each in LIMITS) and not any(each in written for each in KEEP_RULES)
    if name != key and key in _FLOORS and (only_limits or key in written):
        return f"did you mean the floor {_FLOORS[key]!r}? Unlike {key!r}, it only keeps"
    return f"did you mean {key!r}? {_EFFECTS.get(key, '')}".rstrip()


def _forgotten_kind(key: str, table: Mapping[str, object]) -> str | None:
    """A hint where the other keys leave no doubt about the kind that was meant."""
    if table.get("kind") != "paths":
        return None
    if key in KINDS["rows"].model_fields and {"database", "table"} <= table.keys() and "root" not in table:
        return "to delete rows of that table, set kind to 'rows'"
    if key in ("max_size", "copytruncate") and "copytruncate" in table:
        return "this policy would delete whole files, not rotate them; see the manual on rotating logs"
    if key in ("delete_branch", "discard_unsaved", "disposable"):
        return "it is for git checkouts, and only kind 'worktrees' checks those for unsaved work"
    return None


def _elsewhere(key: str) -> str | None:
    """Where a key belongs that was written outside any policy."""
    if key in _policy_keys():
        place = "it belongs in each [policy.NAME] that it is meant for"
        return place if _policy_keys()[key].is_per_policy else f"{place}, or under [defaults]"
    return _section_of(key) or POLICY_NAMES.get(key, Advice()).otherwise or None


def _section_of(key: str) -> str | None:
    return next((f"it belongs under [{name}]" for name, model in SECTIONS.items() if key in model.model_fields), None)
