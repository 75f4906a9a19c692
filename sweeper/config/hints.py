"""What to say about a key or a kind that does not exist.

Following a hint must never delete more than was meant. So no hint says to remove a key, which may have been meant to
protect something, none guesses further than one slip of the fingers, and a key that deletes comes with what it does.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sweeper.config import mistakes
from sweeper.config.keys import Key, Model, keys_of
from sweeper.config.model import SECTIONS, Areas, Settings
from sweeper.config.policy import CALENDAR_RULES, KEEP_RULES, KINDS, LIMITS, Policy


class Advice(NamedTuple):
    keys: tuple[str, ...] = ()
    """Keys that do what the name asks for. The first that the policy's kind has is suggested."""
    otherwise: str = ""
    """What to say if it has none of them."""


def _table(rows: dict[str, Advice]) -> dict[str, Advice]:
    return {name: advice for names, advice in rows.items() for name in names.split()}


def _use(*keys: str) -> Advice:
    return Advice(keys)


def _say(text: str) -> Advice:
    return Advice((), text)


_REVIEW = "with review = true, the policy only reports what is due"
_BY_SIZE = "only 'larger_than' and 'smaller_than' select by size, and only files and directories"
_BY_OWNER = "only 'owner' and 'exclude_owner' select by user, and only files and directories"

# The names that people bring from find, logrotate, restic, borg, tmpwatch and tmpfiles.d.
POLICY_NAMES = _table(
    {
        # Ages. A count of days, weeks or months is an age, and not one of the calendar rules.
        "age older older_than delete_after delete_older_than expire expire_after expires expiry ttl retention"
        " retention_days max_days max_age_days days hours mtime mmin keep_for keep_within within"
        " keep_hour keep_hours keep_day keep_days keep_week keep_weeks keep_month keep_months keep_year keep_years"
        " keep_newer_than keep_younger_than": _use("max_age"),
        "grace grace_period min_days protect_days protect_for keep_min_age": _use("min_age"),
        "newer newer_than younger_than": _say("no key selects the newer items; 'min_age' keeps them"),
        "atime amin ctime cmin btime dirmtime age_by": _use("age_from"),
        # Counts.
        "keep retain rotate count last keep_count keep_n keep_latest keep_newest keep_recent copies generations"
        " versions max_files max_items max_backups max_keep keep_max": _use("keep_last"),
        "min min_count min_files min_items min_backups keep_min keep_least keep_at_least at_least": _use("min_keep"),
        "keep_oldest first": _use("keep_first"),
        "hourly": _use("keep_hourly"),
        "daily": _use("keep_daily"),
        "weekly": _use("keep_weekly"),
        "monthly": _use("keep_monthly"),
        "yearly annually keep_annually": _use("keep_yearly"),
        "keep_secondly keep_minutely keep_13weekly keep_3monthly keep_quarterly keep_within_hourly keep_within_daily"
        " keep_within_weekly keep_within_monthly keep_within_yearly": _say(
            "there is no such calendar rule; 'max_age' keeps everything for as long"
        ),
        "limit delete_limit max_deletions": _use("max_delete"),
        # Sizes.
        "max_size total_size size_limit quota max_bytes max_use": Advice(
            ("max_total_size",), "this kind has no limit in bytes"
        ),
        "size": Advice(("max_size",), _BY_SIZE),
        "min_size larger_than smaller_than bigger_than max_file_size": _say(_BY_SIZE),
        "keep_free free_space min_free_space": _use("min_free"),
        # Where, and what.
        "path paths dir dirs directory directories folder location": _use("root", "database"),
        "db db_path": _use("database"),
        "column date_column timestamp_column": _use("time_column"),
        "match name iname glob globs pattern patterns include includes only filter matches prefix suffix extension"
        " glob_archives match_archives where": _use("match", "where"),
        "regex iregex": _say("no key takes a regular expression; 'match' takes globs"),
        "exclude excludes excluded exclude_path exclude_pattern exclude_dir exclude_dirs ignore skip except prune"
        " protect protected preserve spare pin pinned never never_delete no_match not_match not_name keep_files"
        " keep_list keep_dirs keep_paths keep_pattern keep_match whitelist tabooext taboopat": _use("exclude", "where"),
        "keep_marker marker keep_file keep_tag exclude_if_present": _use("keep_marker", "where"),
        "current latest current_link keep_current keep_link keep_symlink": _use("current", "where"),
        "keep_links keep_symlinks": _use("keep_links", "where"),
        "active in_use_query": _use("active", "where"),
        "type file_type nodirs no_symlinks files_only dirs_only": _use("type"),
        "depth max_depth min_depth recursive": _say("the depth is that of 'match': \"*/*\" is two levels down"),
        "user uid owner exclude_user exclude_owner": _say(_BY_OWNER),
        "gid": _say("no key selects items by their group"),
        "empty": _say('type = "empty_dir" selects empty directories, and smaller_than = "1B" empty files'),
        "group host tag tags": _say("no key selects by group, host or tag; 'group_by' keeps a series for each"),
        "date_format format": _use("name_format", "time_format"),
        "tz zone": _use("timezone"),
        "cron interval every frequency on_calendar": _use("schedule"),
        # Whether to act, and how.
        "dry_run preview simulate test noop pretend execute force": _say(
            f"runs delete only with --execute, and {_REVIEW}"
        ),
        "enabled disabled paused read_only confirm interactive ask": _say(_REVIEW),
        "on_edit confirm_changes confirm_edits approve approval require_approval": _use("on_change"),
        "move move_to olddir archive_dir archive_to destination dest": Advice(("move_to",), "this kind moves no items"),
        "backup backup_dir trash trash_dir archive recycle recycle_bin quarantine undo": Advice(
            ("backup", "trash"), "this kind neither moves items nor copies them before it deletes them"
        ),
        "compress gzip": Advice(("action",), "no key of this kind turns compression on or off"),
        "nocompress delaycompress": _say("no key turns compression off or delays it"),
        "exec command prerotate postrotate preremove firstaction lastaction": _say("a policy runs no commands"),
        "fuser": _say("items that are in use always stay"),
        "xdev one_file_system follow follow_symlinks": _say("mounts and symlinks are never entered"),
    }
)

AREA_NAMES = _table(
    {
        "keep evidence protect protected preserve": _use("evidence_keep"),
        "runtime state": _use("runtime_state"),
        "exclude ignore never never_delete read_only forbid deny": _use("external"),
    }
)

SETTING_NAMES = _table(
    {
        "log log_file audit": _use("audit_log"),
        "boundaries allowed_roots allowed_paths": _use("boundary"),
        "jobs threads": _use("workers"),
    }
)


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
    hint = mistakes.did_you_mean("policy" if key == "policies" else key, ["policy", "version", "defaults", *SECTIONS])
    return f"unknown key; {hint or _elsewhere(key) or 'put it under [settings] or [policy.NAME]'}"


def unknown_default(key: str) -> str:
    """The message for a key under [defaults] that no kind has."""
    shared = [name for name, each in _policy_keys().items() if not each.is_per_policy]
    hint = _suggest(key, shared, POLICY_NAMES, ()) or _section_of(key)
    return f"unknown key; {hint or _SEE_MANUAL}"


def unknown_kind(value: object) -> str:
    """The message for a `kind` that does not exist. "file" and "logs" must not lead to the kind that empties files."""
    hint = mistakes.did_you_mean(str(value), KINDS) or "files and directories are of kind 'paths', the default"
    return f"{value!r} is not one of {', '.join(KINDS)}; {hint}"


def _policy_keys() -> Mapping[str, Key]:
    return keys_of(*KINDS.values())


def _suggest(key: str, own: Collection[str], foreign: Mapping[str, Advice], written: Collection[str]) -> str | None:
    """The hint for the names that are nearest to `key`, if they agree."""
    names = {**foreign, **{each: Advice((each,)) for each in own}}
    nearest = mistakes.nearest(key, names)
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
