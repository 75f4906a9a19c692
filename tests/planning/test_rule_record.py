"""The record of the accepted rules: damaged, lost, outdated, or under a former name."""

import json
import os
from itertools import permutations
from typing import get_args

import pytest

import sweeper
from sweeper.records.state_file import Prefix
from tests.support import seams
from tests.support.edits import HELD, PROCEED, edit, reports
from tests.support.health import problems
from tests.support.patches import setting
from tests.support.world import DAY


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:20],
        lambda text: "",
        lambda text: "[]",
        lambda text: text.replace('"confirm"', '"other"'),
        lambda text: text.replace('"max_age"', '"max_aeg"'),
    ],
)
def test_a_damaged_record_deletes_nothing_until_approval(typo, damage):
    record = typo / "state/rules-p.json"
    record.write_text(damage(record.read_text()))
    for _ in range(2):
        assert typo.sweep().names(HELD) == ["r200", "r5", "r50"]
    assert "3 more items" in typo.run("approve", "p", "--yes").out
    assert typo.sweep().names("DELETED") == ["r200", "r5", "r50"]


def test_a_directory_in_place_of_a_record_is_damage_that_its_command_resolves(typo):
    typo.run("hold", typo / "data/r50")
    rules, holds = typo.state_dir / "rules-p.json", typo.state_dir / "holds.json"
    rules.unlink(), rules.mkdir()
    assert typo.sweep().names(HELD) == ["r200", "r5"]
    holds.unlink(), holds.mkdir()
    assert "sweeper repair --execute" in typo.run("--execute", code=1).err
    typo.run("repair", "--execute")
    assert typo.sweep().names(HELD) == ["r5"]  # by the spare copy of the rules, the edit still waits
    typo.run("approve", "p", "--yes")
    typo.sweep()
    assert typo.names() == ["r1", "r50"]


def test_no_name_gives_a_policy_a_file_of_another():
    assert not [(one, other) for one, other in permutations(get_args(Prefix), 2) if one.startswith(f"{other}-")]


def test_an_ad_hoc_run_leaves_the_history_of_a_policy_of_that_name_alone(world):
    reports(world, 1, 5)
    world.config('[policy.adhoc]\nroot = "@/missing"\nmax_age = "9d"')
    world.run("--execute", code=3)
    world.run("--execute", "--root", world / "data", "--max-age", "2d")
    assert world.names() == ["r1"]
    world.run("status", "--check", code=1)


def test_a_record_that_others_can_write_is_not_trusted(typo):
    (typo / "state/rules-p.json").chmod(0o666)
    assert not typo.sweep().names("DELETED")


def test_a_newer_record_deletes_nothing_and_is_never_replaced(typo):
    (record := typo / "state/rules-p.json").write_text('{"version": 2}')
    assert not typo.sweep().names("DELETED")
    assert "newer sweeper" in typo.run("approve", "p", "--yes", code=1).err
    edit(typo, 'max_age = "100d"', mode=PROCEED)
    assert typo.sweep().names("DELETED") == ["r200"]
    assert json.loads(record.read_text()) == {"version": 2}


def test_an_approval_is_for_the_rules_that_were_shown(typo):
    edit(typo, 'max_age = "10d"')
    process = typo.start("approve", "p", stdin=-1)
    assert process.stderr.read(2) == b"p:"
    edit(typo, 'max_age = "1d"')
    assert typo.finish(process, b"y\n").code == 0
    ran = typo.sweep()
    assert (ran.names("DELETED"), ran.names(HELD)) == (["r200", "r50"], ["r5"])


def test_an_older_copy_of_the_config_neither_uses_nor_undoes_an_approval(typo):
    mistyped = sweeper.load_config(typo.config_file)
    edit(typo, 'max_age = "100d"')
    original = sweeper.load_config(typo.config_file)
    edit(typo, 'max_age = "10d"')
    typo.run("approve", "p", "--yes")
    sweeper.run(original, execute=True)
    assert typo.names() == ["r1", "r5", "r50"]
    (problem,) = sweeper.run(mistyped, execute=True).policies["p"].problems
    assert ("older than the rules on record" in problem.message, typo.names()) == (True, ["r1", "r5"])
    assert not typo.sweep().names(HELD)
    assert not problems(typo)


def test_an_unedited_policy_is_scanned_once_and_its_record_is_left_alone(typo):
    edit(typo, 'max_age = "100d"')
    before = (typo / "state/rules-p.json").stat()
    typo.run("--execute", patch=setting(seams.planning_baseline, None))
    assert typo.names() == ["r1", "r5", "r50"]
    assert os.path.samestat(before, (typo / "state/rules-p.json").stat())


def rename(world, name, keys, others=""):
    world.config(f'[policy.{name}]\nroot = "@/data"\n{keys}\n{others}')


def test_renaming_a_policy_approves_nothing(typo):
    for name in ("q", "q", "r"):
        rename(typo, name, 'max_age = "1d"')
        assert typo.sweep().names(HELD) == ["r5", "r50"]
    typo.run("approve", "r", "--yes")
    assert typo.sweep().names("DELETED") == ["r5", "r50"]


def test_renaming_a_policy_and_making_its_root_a_glob_approves_nothing(typo):
    typo.config('[policy.q]\nroot = "@/dat*"\nmax_age = "1d"')
    assert typo.sweep().names(HELD) == ["r5", "r50"]


def test_a_renamed_policy_is_compared_with_its_latest_rules(typo):
    rename(typo, "q", 'max_age = "300d"')
    assert not typo.sweep().names("SKIPPED")
    rename(typo, "r", 'max_age = "100d"')
    ran = typo.sweep()
    assert (ran.names(HELD), "last real run of q (" in ran.out) == (["r200"], True)


def test_giving_the_old_name_to_another_root_approves_nothing(typo):
    typo.file("other/new")
    rename(typo, "q", 'max_age = "1d"', '[policy.p]\nroot = "@/other"\nmax_age = "1d"')
    assert typo.sweep().names(HELD) == ["r5", "r50"]


def test_renaming_alone_or_a_new_neighbour_is_no_edit(world):
    def both(first, second):
        neighbour = f'[policy.{second}]\nroot = "@/data"\nmatch = "*.tmp"\nmax_age = "1d"\nmin_keep = 0'
        rename(world, first, 'match = "r*"\nmax_age = "100d"', neighbour)
        reports(world, 1, 50, 200)
        world.file("data/a.tmp", 5 * DAY)
        assert world.sweep().names("DELETED") == ["a.tmp", "r200"]
        world.run("status", "--check")

    edit(world, 'match = "r*"\nmax_age = "100d"')
    world.run("--execute")
    both("p", "scratch")
    both("reports", "temporary")


def test_losing_the_rules_file_approves_nothing_and_stops_nothing(typo):
    for _ in range(2):
        (typo / "state/rules-p.json").unlink()
        assert typo.sweep().names(HELD) == ["r5", "r50"]
    assert typo.names() == ["r1", "r5", "r50"]


def test_rules_that_were_stored_under_the_earlier_default_are_no_edit(world):
    reports(world, 1, 50, 200)
    edit(world, 'max_age = "100d"')
    rules = {"root": f"{world.path}/data", "max_age": "100d", "kind": "paths"}
    stored = {"version": 1, "rules": rules, "confirm": False, "loaded_at": world.now - DAY}
    world.file("state/rules-p.json", content=json.dumps(stored).encode()).chmod(0o640)
    assert (world.sweep().names("DELETED"), problems(world)) == (["r200"], set())
    edit(world, 'max_age = "1d"')
    assert world.sweep().names(HELD) == ["r50"]


@pytest.mark.parametrize("slip", ['root = "@/dtaa"', 'name_format = "%Y-%m-%d"'])
def test_correcting_a_first_run_that_could_judge_nothing_is_no_edit(world, slip):
    reports(world, 1, 5)
    edit(world, f'max_age = "1d"\n{slip}')
    world.run("--execute", code=None)
    edit(world, 'max_age = "1d"')
    assert world.sweep().names("DELETED") == ["r5"]


def test_ad_hoc_runs_are_not_remembered(typo):
    typo.run("--root", typo / "data", "--max-age", "100d", "--execute")
    assert not (typo / "state/rules-adhoc.json").exists()
