"""What a kill or a failure leaves of a set never passes for a whole one, and the next run finishes it."""

import os

import pytest

from tests.planning.rules.test_sets import SETS, backups, whole
from tests.support import seams
from tests.support.health import METRICS, problems
from tests.support.kills import kill_at_step
from tests.support.patches import after
from tests.support.world import DAY, targets

# Three whole sets fit, and so would the rest of a fourth.
LIMIT = 'max_total_size = "44KiB"\n'
ONE_BY_ONE = 'max_rate = "1000/s"\n'
TRASH = 'trash = "7d"\n'
KILL = "os.kill(os.getpid(), 9)"


def names(world):
    return [name for name in world.names() if name != ".sweeper-trash"]


def split(world, keys, patch=None):
    backups(world, keys)
    world.policy(SETS + keys, METRICS)
    world.run("--execute", patch=patch or kill_at_step(2, [seams.unlinking]), code=-9)
    assert names(world) == whole(1, 2, 3, 4)[1:]


@pytest.mark.parametrize(
    ("keys", "word", "patch"),
    [
        ("", "DELETED", None),
        (TRASH, "TRASHED", None),
        (ONE_BY_ONE, "DELETED", None),
        (ONE_BY_ONE, "DELETED", after(seams.batch_logged, KILL)),
        ('max_rate = "1/s"', "DELETED", after(seams.window_ended, KILL)),
    ],
    ids=["in a batch", "into the trash", "in its first batch", "between batches", "between journals"],
)
def test_the_next_run_finishes_a_set_that_a_kill_has_split(world, keys, word, patch):
    split(world, LIMIT + keys, patch)
    world.run("--execute")
    assert (names(world), problems(world)) == (whole(2, 3, 4), set())
    assert list(map(os.path.basename, targets(world.audit(), word))) == whole(1)
    assert not [*world.state_dir.glob("split-sets-*"), *world.state_dir.glob("journal-*")]


@pytest.mark.parametrize(
    ("keys", "edited", "is_finished"),
    [
        ("keep_last = 3", "keep_last = 3", True),
        ('max_age = "9d"\nmax_count = 3', 'max_age = "9d"\nmax_count = 3', True),
        ("keep_last = 3", 'keep_last = 3\nmin_age = "1d"', False),
        ("keep_last = 3", 'max_age = "9d"', False),
    ],
)
def test_a_young_rest_waits_only_for_an_age_that_the_policy_promises(world, keys, edited, is_finished):
    by_hour = 'name_format = "%s-{part}"\nset_by = "stamp"\n'
    made = [f"{int(world.now) - hours * 3600}-{part}" for hours in (4, 3, 2, 1) for part in ("db", "etc", "files")]
    world.policy(by_hour + keys)
    for name in made:
        world.file(f"data/{name}")
    world.run("--execute", patch=kill_at_step(2, [seams.unlinking]), code=-9)
    world.policy(by_hour + edited)
    assert ("is not counted" in world.run("--execute").out) != is_finished
    assert names(world) == made[3 if is_finished else 1 :]


def test_a_set_that_a_failure_has_split_is_finished_too(world):
    backups(world, LIMIT)
    refuse = f"""
        def unlink(real, name, **options):
            if name == {whole(1)[1]!r}:
                raise PermissionError(1, "refused")
            real(name, **options)
        seams.of("os.unlink").around(unlink)
    """
    assert world.run("--execute", patch=refuse, code=1).names("DELETED") == whole(1)[:1]
    assert world.sweep().names("DELETED") == whole(1)[1:]
    assert names(world) == whole(2, 3, 4)


def test_a_guard_keeps_the_rest_which_is_reported_and_satisfies_no_floor(world):
    split(world, "keep_last = 3\nmin_keep = 3")
    holder = world.hold(f"file = open({str(world / 'data' / whole(1)[2])!r})")
    ran = world.run("--execute")
    assert f"{whole(1)[2]} lacks {whole(1)[0]} and is not counted" in ran.out
    assert (names(world), problems(world)) == (whole(1, 2, 3, 4)[1:], {"unfinished-work"})
    holder.communicate()
    for name in whole(2):
        (world / "data" / name).unlink()
    assert "only 2 valid items would remain" in world.run("--execute", code=3).out
    assert names(world) == whole(1, 3, 4)[1:]


def test_the_rest_takes_no_slot_from_a_whole_set(world):
    split(world, "keep_last = 3")
    world.policy(SETS + "keep_last = 1\nkeep_first = 1")
    world.run("--execute")
    assert names(world) == whole(2, 4)


def test_the_rest_satisfies_no_floor_in_another_policys_run(world):
    split(world, "keep_last = 3")
    other = '[policy.q]\nroot = "@/data"\nname_format = "%Y%m%d-{part}"\nmax_age = "1h"\nmin_keep = 0'
    world.policy(f"{SETS}keep_last = 1\nkeep_first = 1\n{other}")
    world.run("--execute", "-p", "q")
    assert set(whole(2, 4)) <= set(names(world))


def test_the_last_set_of_all_stays_and_is_reported_once(world):
    split(world, "keep_last = 3")
    for name in whole(2, 3, 4):
        (world / "data" / name).unlink()
    world.run("--execute")
    assert (names(world), problems(world)) == (whole(1)[1:], {"unfinished-work"})


def test_a_set_whose_missing_part_is_back_is_whole_again(world):
    split(world, "keep_last = 3")
    world.file(f"data/{whole(1)[0]}")
    world.policy(SETS + "keep_last = 4")
    world.run("--execute")
    assert names(world) == whole(1, 2, 3, 4) and not list(world.state_dir.glob("split-sets-*"))


def test_what_was_written_since_is_not_taken_for_the_rest(world):
    split(world, LIMIT)
    for name in whole(1)[1:]:
        world.file(f"data/{name}", age=-60)
    world.run("--execute")
    assert names(world) == whole(1, 2, 3, 4)[1:]


@pytest.mark.parametrize(("keys", "word"), [("", "DELETED"), (TRASH, "TRASHED")])
def test_the_next_run_takes_the_companion_that_a_kill_has_left(world, keys, word):
    world.policy(f'max_age = "1d"\nmatch = "*.tar"\ncompanions = "{{name}}.sig"\n{keys}')
    for name, age in {"old.tar": 9, "old.tar.sig": 9, "new.tar": 0, "new.tar.sig": 0}.items():
        world.file(f"data/{name}", age * DAY)
    world.run("--execute", patch=kill_at_step(2, ["os.rename" if keys else "os.unlink"]), code=-9)
    assert names(world) == ["new.tar", "new.tar.sig", "old.tar.sig"]
    world.run("--execute")
    assert names(world) == ["new.tar", "new.tar.sig"]
    assert list(map(os.path.basename, targets(world.audit(), word))) == ["old.tar", "old.tar.sig"]


BY_AGE = '[policy.q]\nroot = "@/data"\nname_format = "%Y%m%d-*"\nmatch = "*01-*"\nmax_age = "1h"\nmin_keep = 0\n'


def split_by_another(world, keys=""):
    backups(world, "keep_last = 3")
    world.policy(f"{SETS}keep_last = 3\n{BY_AGE}{keys}", METRICS)
    world.run("--execute", "-p", "q", patch=kill_at_step(2, [seams.unlinking]), code=-9)
    assert len(names(world)) == len(whole(1, 2, 3, 4)) - 1


def test_a_set_that_another_policy_has_split_takes_no_slot_from_a_whole_one(world):
    split_by_another(world)
    world.policy(f"{SETS}keep_last = 1\nkeep_first = 1\n{BY_AGE}")
    world.run("--execute", "-p", "p")
    assert names(world) == whole(2, 4)


def test_the_policy_that_was_trashing_anothers_set_is_the_one_to_finish_it(world):
    split_by_another(world, TRASH)
    assert not world.run("--execute", "-p", "p").names("DELETED") and problems(world) == {"unfinished-work"}
    assert len(world.run("--execute", "-p", "q").names("TRASHED")) == 2
    world.run("--execute", "-p", "p")
    assert (names(world), problems(world)) == (whole(2, 3, 4), set())
    assert not list(world.state_dir.glob("split-sets-*"))


def killed_before_any_removal(world):
    backups(world, "keep_last = 3")
    world.run("--execute", patch=kill_at_step(1, [seams.unlinking]), code=-9)
    assert names(world) == whole(1, 2, 3, 4)


def test_a_member_that_is_no_longer_selected_is_not_missing(world):
    killed_before_any_removal(world)
    world.policy(f'{SETS}keep_last = 4\nexclude = "*{whole(1)[0][8:]}"')
    world.run("--execute")
    assert names(world) == whole(1, 2, 3, 4)


def test_a_member_that_is_compressed_later_is_not_missing(world):
    killed_before_any_removal(world)
    compress = BY_AGE.replace("*01-*", whole(1)[0]) + 'action = "compress"'
    world.policy(f"{SETS}keep_last = 4\n{compress}")
    assert world.run("--execute", "-p", "q").names("COMPRESSED")
    ran = world.run("--execute", "-p", "p")
    assert not ran.names("DELETED") and "is not counted" not in ran.out


def test_what_is_restored_of_a_set_that_went_whole_is_no_rest(world):
    backups(world, "keep_last = 3\n" + TRASH)
    world.run("--execute", patch=after(seams.batch_logged, KILL), code=-9)
    world.run("restore", f"data/{whole(1)[0]}", "--execute")
    assert "is not counted" not in world.run("--execute").out


def test_the_rest_counts_again_if_an_edit_makes_it_whole_sets(world):
    split(world, "keep_last = 3")
    world.policy('name_format = "%Y%m%d-{part}"\nset_by = ["stamp", "part"]\nkeep_last = 12')
    world.run("--execute")
    assert names(world) == whole(1, 2, 3, 4)[1:]


def test_a_renamed_policy_finishes_the_set_that_was_split_under_its_former_name(world):
    split(world, LIMIT)
    world.config_file.write_text(world.config_file.read_text().replace("[policy.p]", "[policy.q]"))
    world.run("--execute")
    assert names(world) == whole(2, 3, 4) and not list(world.state_dir.glob("split-sets-*"))


def test_a_damaged_record_of_split_sets_is_reported_until_it_is_removed(world):
    split(world, "keep_last = 3")
    world.policy(SETS + 'max_age = "9999d"', METRICS)
    world.run("--execute")
    [record] = world.state_dir.glob("split-sets-*")
    record.write_text("{")
    assert f"{record} is damaged" in world.run("--execute").out and problems(world) == {"damaged-state"}
    record.unlink()
    world.run("--execute")
    assert problems(world) == set()
