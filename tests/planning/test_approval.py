"""What only an edit takes waits for approval."""

import os
import shutil

import pytest

import sweeper
from tests.support.databases import Db
from tests.support.edits import CONFIRM, HELD, PROCEED, edit, reports
from tests.support.health import problems
from tests.support.world import DAY


def test_what_only_the_edit_takes_stays_run_after_run(typo):
    ran = typo.sweep()
    assert (ran.names("DELETED"), ran.names(HELD)) == (["r200"], ["r5", "r50"])
    assert typo.sweep().names(HELD) == ["r5", "r50"]
    assert typo.names() == ["r1", "r5", "r50"]
    assert problems(typo) == {"rule-change"}


def test_approval_shows_the_items_is_audited_and_lets_them_go(typo):
    typo.run("--execute")
    ran = typo.run("approve", "p", answer="y\n", env={"SUDO_USER": "alice"})
    assert 'max_age: "100d" -> "1d"' in ran.out
    assert [line.rpartition("/")[2] for line in ran.out.splitlines() if "/data/" in line] == ["r50", "r5"]
    assert "APPROVED (by alice as " in typo.audit()
    assert (typo.names(), problems(typo)) == (["r1", "r5", "r50"], set())
    assert typo.sweep().names("DELETED") == ["r5", "r50"]
    assert "Nothing of p waits" in typo.run("approve", "p").out


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_anything_but_yes_approves_nothing(typo, answer):
    typo.run("approve", "p", answer=answer, code=1)
    assert typo.sweep().names(HELD) == ["r5", "r50"]
    assert "APPROVED" not in typo.audit()


def test_nothing_is_approved_while_the_items_cannot_be_shown(typo):
    (typo / "data").rename(typo / "away")
    assert "cannot be shown" in typo.run("approve", "p", "--yes", code=1).err
    (typo / "away").rename(typo / "data")
    assert typo.sweep().names(HELD) == ["r5", "r50"]


def test_approval_lists_what_an_abort_holds_back(typo):
    edit(typo, 'max_age = "1d"\nmin_keep = 3')
    found = typo.run("approve", "p", answer="n\n", code=1).out
    assert "ABORT (min-keep)" in found
    assert [line.rpartition("/")[2] for line in found.splitlines() if "/data/" in line] == ["r200", "r50", "r5"]


def test_approve_prints_json_and_with_no_audit_log_the_line(typo):
    typo.policy(CONFIRM + 'max_age = "1d"', 'audit_log = "-"')
    ran = typo.run("approve", "p", "--yes", "--json")
    found = ran.json()["policies"]["p"]
    assert (found["approved"], found["edit"]["more_items"], "[p] APPROVED (by " in ran.err) == (True, 2, True)


def test_every_view_agrees_with_the_run(typo):
    items = typo.run("scan", "--json").json()["policies"]["p"]["items"]
    assert [each["guard"] for each in items] == [None, "rule-change", "rule-change"]
    assert "rule-change" in typo.run("explain", typo / "data/r5").out
    for command in ("forecast", "footprint"):
        typo.run(command)
    plan = sweeper.plan(sweeper.load_config(typo.config_file), "p")
    assert [os.path.basename(each.path) for each in plan.verdicts() if each.delete] == ["r200"]
    assert [each.kind for each in plan.problems] == ["rule-change"]
    assert typo.run("purge", "--execute", "--yes").names("DELETED") == ["r200"]
    assert typo.names() == ["r1", "r5", "r50"]


@pytest.mark.parametrize("mode", ["", PROCEED])
def test_check_says_how_much_more_an_edit_takes(world, mode):
    confirm = mode != PROCEED
    reports(world, 1, 5, 50)
    edit(world, 'max_age = "100d"', mode)
    world.run("--execute")
    edit(world, 'max_age = "1d"', mode)
    assert "takes 2 more items" in world.run("check").out
    found = world.run("check", "--json").json()["policies"]["p"]["edit"]
    size = sum((world / "data" / name).stat().st_blocks * 512 for name in ("r5", "r50"))
    assert (found["more_items"], found["more_bytes"], found["waits_for_approval"]) == (2, size, confirm)
    assert world.sweep().names("DELETED") == ([] if confirm else ["r5", "r50"])
    assert ("edit" in world.run("check").out.replace(str(world.path), "")) == confirm


def test_a_first_run_is_not_an_edit_and_a_dry_run_is_no_first_run(world):
    reports(world, 1, 5)
    edit(world, 'max_age = "100d"')
    world.run("--record")
    edit(world, 'max_age = "1d"')
    assert world.sweep().names("DELETED") == ["r5"]


def test_an_edit_that_takes_more_only_tomorrow_is_not_remembered(world):
    reports(world, 1)
    edit(world, 'max_age = "100d"')
    world.run("--execute")
    edit(world, 'max_age = "1d"')
    world.run("--execute")
    assert problems(world) == {"rule-change"}
    reports(world, 5)
    assert world.sweep().names(HELD) == ["r5"]


def test_an_edit_is_not_remembered_by_a_run_that_aborts(typo):
    edit(typo, 'max_age = "1d"\nactive = { database = "@/none.db", query = "SELECT 1" }')
    typo.run("--execute", code=3)
    edit(typo, 'max_age = "1d"')
    assert typo.sweep().names(HELD) == ["r5", "r50"]


@pytest.mark.parametrize(
    "keys",
    [
        'max_age = "200d"',
        'max_age = "100d"\nkeep_last = 2\nexclude = "x"\nmax_delete = 5',
        'max_age = "2400h"\nmin_age = "1d"',
        'max_age = "2400h"\nschedule = "@daily"\nscope = "x"\nexpect_every = "7d"\nkeep_first = 0',
    ],
)
def test_an_edit_that_cannot_take_more_needs_no_approval(typo, keys):
    edit(typo, keys)
    assert not typo.sweep().names(HELD)
    assert not problems(typo)


@pytest.mark.parametrize("narrower", ['match = ["r*", "s*"]\nexclude = "r1"', 'match = "s*"'])
def test_hiding_the_item_that_keeps_a_link_needs_approval(world, narrower):
    reports(world, 1)
    world.link("data/stable", "r1", DAY)
    edit(world, 'max_age = "7d"\nmin_keep = 0\nmatch = ["r*", "s*"]')
    world.run("--execute")
    edit(world, f'max_age = "7d"\nmin_keep = 0\n{narrower}')
    assert "takes nothing more now, but may later" in world.sweep().out
    world.link("data/stable", "r1", 8 * DAY)
    assert world.sweep().names(HELD) == ["stable"] and world.names() == ["r1", "stable"]


def test_a_gentler_edit_becomes_the_rule_to_compare_with(typo):
    edit(typo, 'max_age = "300d"')
    typo.run("--execute")
    edit(typo, 'max_age = "100d"')
    assert typo.sweep().names(HELD) == ["r200"]


def test_a_second_edit_is_compared_with_the_last_accepted_rules(typo):
    typo.run("--execute")
    edit(typo, 'max_age = "10d"')
    assert typo.sweep().names(HELD) == ["r50"]


def test_taking_the_edit_back_ends_the_problem(typo):
    typo.run("--execute")
    edit(typo, 'max_age = "100d"')
    assert not typo.sweep().names("SKIPPED")
    assert not problems(typo)


def test_turning_off_on_change_with_the_typo_approves_nothing(typo):
    edit(typo, 'max_age = "1d"', mode=PROCEED)
    for _ in range(2):
        assert typo.sweep().names(HELD) == ["r5", "r50"]
    typo.run("approve", "p", "--yes")
    edit(typo, 'max_age = "1h"\nmin_keep = 0', mode=PROCEED)
    assert typo.sweep().names("DELETED") == ["r1", "r5", "r50"]


def test_on_change_alone_can_be_turned_off_and_on(typo):
    edit(typo, 'max_age = "100d"', mode=PROCEED)
    typo.run("--execute")
    edit(typo, 'max_age = "10d"', mode=PROCEED)
    assert typo.sweep().names("DELETED") == ["r50"]
    edit(typo, 'max_age = "1d"')
    assert typo.sweep().names(HELD) == ["r5"]


def test_an_edit_to_the_defaults_or_to_a_variable_is_an_edit(world):
    reports(world, 1, 5)
    world.file("other/o1")
    world.file("other/o2", 200 * DAY)
    text = f'root = "${{PLACE}}"\n[defaults]\n{CONFIRM}max_age = '
    world.policy(text + '"100d"')
    world.run("--execute", env={"PLACE": f"{world.path}/data"})
    assert world.sweep(env={"PLACE": f"{world.path}/other"}).names(HELD) == ["o2"]
    world.policy(text + '"1d"')
    assert world.sweep(env={"PLACE": f"{world.path}/data"}).names(HELD) == ["r5"]


def test_a_wider_match_takes_only_what_the_old_one_does(world):
    edit(world, 'max_age = "1d"\nmin_keep = 0\nmatch = "*.tmp"')
    world.run("--execute")
    world.tree("data/a.tmp", 9 * DAY, ["x"])
    world.tree("data/b.pdf", 9 * DAY, ["y"])
    edit(world, 'max_age = "1d"\nmin_keep = 0\nmatch = "*/*"')
    ran = world.sweep()
    assert (ran.names("DELETED"), ran.names(HELD), world.files()) == (["x"], ["y"], ["b.pdf/y"])


def test_dropping_a_guard_is_an_edit(world):
    reports(world, 1, 5)
    world.link("links/live", "../data/r5")
    edit(world, 'max_age = "1d"\ncurrent = "@/links/live"')
    world.run("--execute")
    edit(world, 'max_age = "1d"')
    assert world.sweep().names(HELD) == ["r5"]


def test_dropping_review_holds_everything(world):
    reports(world, 1, 5)
    edit(world, 'max_age = "1d"\nreview = true')
    world.run("--execute")
    edit(world, 'max_age = "1d"')
    assert world.sweep().names(HELD) == ["r5"]


def test_held_items_neither_cost_others_nor_trip_max_delete(world):
    edit(world, 'max_age = "100d"\nmax_count = 4\nmax_delete = 1')
    world.run("--execute")
    reports(world, 1, 2, 5, 50, 200)
    edit(world, 'max_age = "3d"\nmax_count = 2\nmax_delete = 1')
    assert world.sweep().names("DELETED") == ["r200"]
    assert (world.names(), problems(world)) == (["r1", "r2", "r5", "r50"], {"rule-change"})


def lower_max_size(world):
    """Leaves a log that only an unapproved edit would rotate."""
    log = 'kind = "logfile"\nmatch = "*.log"\nkeep_last = 1\nmax_size = '
    world.file("data/a.log", content=b"x" * 2000)
    world.file("data/a.log.20200101T000000Z.gz")
    edit(world, log + '"1MB"')
    world.run("--execute")
    edit(world, log + '"1KB"')


def test_a_rotation_waits_and_costs_no_archive(world):
    lower_max_size(world)
    assert world.sweep().names(HELD) == ["a.log", "a.log.20200101T000000Z.gz"]
    assert ((world / "data/a.log").stat().st_size, problems(world)) == (2000, {"rule-change"})
    assert "Would rotate" in world.run("approve", "p", "--yes").out
    assert world.sweep().names("ROTATED") == ["a.log"]


@pytest.mark.parametrize("keys", ['max_age = "1d"\non_min_keep = "trim"\nmin_keep = ', "keep_last = "])
def test_an_archive_stays_in_place_of_the_one_that_a_waiting_rotation_would_make(world, keys):
    log = 'kind = "logfile"\nmatch = "*.log*"\n' + keys
    world.file("data/a.log", content=b"x" * 2000)
    edit(world, log + '1\nmax_size = "1MB"')
    world.run("--execute")
    ours, others = ([f"{name}.2020010{day}T000000Z.gz" for day in "123"] for name in ("a.log", "a.log.b"))
    for name in (*ours, *others):
        world.file(f"data/{name}")
    edit(world, log + '2\nmax_size = "1KB"')
    for deleted in ([ours[0], others[0]], []):
        ran = world.sweep()
        assert (ran.names("DELETED"), ran.names(HELD)) == (deleted, ["a.log", ours[1]])
        assert world.names() == ["a.log", *ours[1:], *others[1:]]
    world.run("approve", "p", "--yes")
    ran = world.sweep()
    assert (ran.names("ROTATED"), ran.names("DELETED")) == (["a.log"], [ours[1]])


def test_a_lost_kind_does_not_delete_the_logs(world):
    world.file("data/a.log", 9 * DAY)
    keys = 'match = "*.log"\nmax_age = "1d"\nmin_keep = 0\n'
    edit(world, keys + 'kind = "logfile"\nmax_size = "1MB"')
    world.run("--execute")
    edit(world, keys)
    assert world.sweep().names(HELD) == world.names() == ["a.log"]


@pytest.mark.parametrize("change", [{"table": '"u"'}, {"backup": "false"}, {"backup_keep": 1}])
def test_another_table_or_fewer_backups_wait(world, change):
    database = Db(world)
    database.policy(on_change='"confirm"')
    world.run("--execute")
    database.fill(old=2, new=1)
    database.script("CREATE TABLE u AS SELECT * FROM t")
    database.policy(on_change='"confirm"', **change)
    assert len(world.run("--execute").targets(HELD)) == 2
    assert database.column("SELECT count(*) FROM t UNION ALL SELECT count(*) FROM u") == [3, 3]


def test_if_the_old_rules_cannot_be_planned_everything_waits(typo):
    typo.run("--execute")
    shutil.move(typo / "data", typo / "moved")
    edit(typo, 'max_age = "10d"\nroot = "@/moved"')
    (typo / "data").rmdir()
    ran = typo.sweep()
    assert (ran.names(HELD), "the earlier rules would abort (root)" in ran.out) == (["r50"], True)
    typo.run("approve", "p", "--yes")
    assert typo.sweep().names("DELETED") == ["r50"]


NO_APPROVAL_OF_ITEMS = (
    "seams.screening_for_approval.around(lambda real, *args: None if args[2].takes_items else real(*args))"
)


@pytest.mark.parametrize(
    "fault", [NO_APPROVAL_OF_ITEMS, "seams.sifting_steps.set(lambda draft, root, steps: list(steps))"]
)
def test_the_verifier_catches_an_approval_gate_that_fails(world, fault):
    lower_max_size(world)
    before = world.snapshot("data")
    ran = world.run("--execute", patch=fault, code=3)
    assert ("only an unapproved edit takes it" in ran.out, world.snapshot("data")) == (True, before)
