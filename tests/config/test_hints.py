import re
import string

import pytest

from sweeper.config import hints
from sweeper.config.hints import POLICY_NAMES
from sweeper.config.policy import KINDS
from tests.support.world import DAY

REQUIRED = {
    "paths": 'root = "@/data"',
    "worktrees": 'root = "@/data"',
    "logfile": 'root = "@/data"\nmatch = "*.log"\nmax_size = "1MB"',
    "rows": 'database = "@/db"\ntable = "t"\ntime_column = "at"\ntime_format = "iso"',
}
DELETES_MORE = {
    *("max_count", "max_total_size", "max_size", "min_free", "valid_marker", "valid_min_size", "companions"),
    *("discard_unsaved", "disposable", "delete_branch", "allow_tier", "copytruncate", "prune_empty_dirs"),
    *("on_min_keep", "missing_ok", "preset", "kind", "root", "max_age", "keep_last"),
}
MEANT_TO_PROTECT = """
    excludes exclude_dirs excluding Exclude ignore ignored skip protect protected protects preserve pinned never_delete
    keep_files keep_list keep_newest_valid keep_unsaved save_unsaved keep_branch keep_branches keep_empty_dirs
    no_discard_unsaved discard_saved dont_delete_branch not_disposable undisposable indisposable deny_tier disallow_tier
    invalid_marker keep_valid valid_max_size min_size minsize min_total_size max_free min_count mincount mix_count
    mix_age man_age mn_age min_ages min_agee minimum_age min_age_days grace keep_min keep_least min_kept at_least
    no_copytruncate nocopytruncate no_prune_empty_dirs nomissingok missing_not_ok keep_companions no_match unmatch
    dry_run dryrun DryRun preview enabled enable disabled inactive paused confirm newer_than younger_than user owner
    max_depth backups trash where current active keep_marker name_format type only include filter max_deleted
""".split()  # noqa: SIM905


def suggested(message):
    found = re.search(r"did you mean (?:the floor )?'(\w+)'", message)
    return found and found[1]


def problems(world, text):
    """The message for each key of a config that must not load."""
    world.config(text)
    lines = world.run("check", "--config-only", code=2).err.splitlines()
    return dict(line.split(": ", 3)[2:] for line in lines)


@pytest.mark.parametrize(
    ("kind", "meanings"),
    [
        ("paths", {"older_than": "max_age", "keep": "keep_last", "path": "root", "max_size": "max_total_size"}),
        ("worktrees", {"max_size": "max_total_size", "where": "match", "excludes": "exclude", "protect": "exclude"}),
        ("paths", {"mtime": "max_age", "name": "match", "prune": "exclude", "atime": "age_from", "nodirs": "type"}),
        ("paths", {"keep-within": "max_age", "keep-daily": "keep_daily", "keep_weeks": "max_age", "age": "max_age"}),
        ("paths", {"min_size": None, "size": None, "mix_age": None, "max_free": None, "min_count": "min_keep"}),
        ("logfile", {"missingok": "missing_ok", "minage": "min_age", "minsize": None, "name_format": None}),
        ("rows", {"exclude": "where", "current": "where", "path": "database", "max_size": None, "root": None}),
    ],
)
def test_a_name_from_another_tool_leads_to_the_key_that_means_the_same(world, kind, meanings):
    keys = "".join(f"{key} = 1\n" for key in meanings).replace("max_size = 1", 'max_size = "1MB"')
    keys += "keep_yearly = 1\n"
    said = problems(world, f'[policy.p]\nkind = "{kind}"\n{REQUIRED[kind]}\n{keys}')
    assert {key.removeprefix("policy.p."): suggested(message) for key, message in said.items()} == meanings
    assert not re.search("remove|logfile|valid_min_size|set kind", " ".join(said.values()))


def test_following_the_hint_for_a_cache_cap_caps_the_cache(world):
    for number in range(1, 5):
        world.file(f"data/blob{number}", (9 - number) * DAY, content=b"x" * 400_000)
    config = '[policy.p]\nroot = "@/data"\nmatch = "blob*"\n{} = "1MB"'
    world.config(config.format(suggested(problems(world, config.format("max_size"))["policy.p.max_size"])))
    assert world.sweep().names("DELETED") == ["blob1", "blob2"]
    assert {name: (world / "data" / name).stat().st_size for name in world.names()} == {
        "blob3": 400_000,
        "blob4": 400_000,
    }


@pytest.mark.parametrize(
    ("keys", "key", "floor"),
    [
        ('max_total_size = "1GB"', "keep", "min_keep"),
        ('preset = "checkpoints"', "keep_days", "min_age"),
        ('max_age = "30d"', "keep_days", "min_age"),
    ],
)
def test_keep_leads_to_a_floor_where_a_keep_rule_would_delete_more(world, keys, key, floor):
    said = problems(world, f'[policy.p]\nroot = "@/data"\n{keys}\n{key} = 3')
    assert suggested(said[f"policy.p.{key}"]) == floor


@pytest.mark.parametrize("kind", KINDS)
def test_a_key_that_was_meant_to_protect_never_leads_to_deleting_more(kind):
    model = KINDS[kind]
    for key in set(MEANT_TO_PROTECT) - model.model_fields.keys():
        message = hints.unknown_key(model, key, {"kind": kind, "root": "/x", key: 1})
        assert suggested(message) not in DELETES_MORE, (key, message)
        assert not re.search(r"remove|drop|comment|set kind|logfile", message), (key, message)


def slips(word):
    for index, letter in enumerate(word):
        before, after = word[:index], word[index + 1 :]
        yield from (before + after, before + letter * 2 + after, before + after[:1] + letter + after[1:])
        yield from (before + other + after for other in string.ascii_lowercase[index % 9 :: 9])


@pytest.mark.parametrize("kind", ["worktrees", "rows"])
def test_a_slip_leads_back_to_its_key_and_never_to_one_that_deletes_more(kind):
    model, found, total = KINDS[kind], 0, 0
    for key in model.model_fields:
        for typed in set(slips(key)) - model.model_fields.keys() - POLICY_NAMES.keys():
            meant = suggested(hints.unknown_key(model, typed, {}))
            assert meant == key or meant not in DELETES_MORE, (typed, meant)
            found, total = found + (meant == key), total + 1
    assert found > 0.95 * total


def test_every_alias_leads_to_a_real_key():
    real = {key for model in KINDS.values() for key in model.model_fields}
    assert {key for advice in POLICY_NAMES.values() for key in advice.keys} <= real


def test_a_slip_for_a_key_that_deletes_says_what_the_key_does(world):
    said = problems(world, '[policy.p]\nkind = "worktrees"\nroot = "x"\ndiscard_unsavd = true\nmax_cuont = 3')
    assert "'discard_unsaved'? It deletes uncommitted" in said["policy.p.discard_unsavd"]
    assert "'max_count'? It deletes the oldest" in said["policy.p.max_cuont"]


def test_a_switch_that_does_not_exist_leads_to_review(world):
    said = problems(world, '[policy.p]\nroot = "x"\nkeep_last = 1\ndry_run = true\nenabled = false')
    assert ["review = true" in message for message in said.values()] == [True, True]


def test_another_kind_is_suggested_only_when_the_keys_leave_no_doubt(world):
    said = problems(
        world,
        f'[policy.rows]\n{REQUIRED["rows"]}\n[policy.files]\nroot = "x"\ntable = "t"\n'
        '[policy.log]\nroot = "x"\nmax_size = "1MB"\ncopytruncate = true\n[policy.guess]\nkind = "file"',
    )
    assert "set kind to 'rows'" in said["policy.rows.table"]
    assert "rows" not in said["policy.files.table"]
    assert "would delete whole files" in said["policy.log.max_size"]
    assert said["policy.guess.kind"].endswith("files and directories are of kind 'paths', the default")


def test_a_key_in_the_wrong_table_is_sent_to_the_right_one(world):
    said = problems(
        world,
        'exclude = "x"\ndry_run = true\n[areas]\nprotect = "/x"\nforbid = "/y"\nother = "/z"\n[policies.q]\n'
        '[policy.p]\nroot = "x"\nkeep_last = 1\nboundary = "/srv"',
    )
    assert "each [policy.NAME]" in said["settings.exclude"]
    assert "review = true" in said["settings.dry_run"]
    assert "under [settings]" in said["policy.p.boundary"]
    assert "the keys here are evidence_keep" in said["areas.other"]
    meant = [suggested(said[key]) for key in ("areas.protect", "areas.forbid", "policies")]
    assert meant == ["evidence_keep", "external", "policy"]


@pytest.mark.parametrize("option", [("--scope", "small"), ("--policy", "prod-logs")])
def test_an_unknown_selection_does_not_lead_to_other_policies(world, option):
    world.config('[policy.prod-dbs]\nroot = "x"\nkeep_last = 1')
    error = world.run(*option, code=2).err
    assert "the config has: " in error and "did you mean" not in error


def test_an_ambiguous_unit_gives_both_spellings(world):
    said = problems(world, '[policy.p]\nroot = "x"\nmax_age = "6m"')
    assert 'write "186d" for months, or "6min" for minutes' in said["policy.p.max_age"]
