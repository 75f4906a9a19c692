"""With a rule broken on purpose, the verifier aborts the run and nothing goes."""

import pytest

from tests.support.patches import without_guard
from tests.support.six_builds import AGES, six_builds
from tests.support.world import DAY


def deleting_also(*names):
    """A patch that makes a plan take more, once it has passed the gates."""
    return f"seams.also_delete({names!r})"


@pytest.mark.parametrize(
    ("keys", "victims", "violation"),
    [
        ('max_age = "12h"', ["b6"], "fewer items than min_keep"),
        ('max_age = "12h"\nkeep_first = 1', ["b6"], "one of the newest"),
        ('max_age = "12h"\nkeep_first = 1', ["b1"], "keep_first"),
        ("max_count = 1\nmin_keep = 2", ["b5"], "fewer items than min_keep"),
        ('max_count = 1\nmin_age = "60h"', ["b5"], "too young"),
        ('max_age = "7d"', ["b4"], "too young"),
        ("keep_last = 3", ["b4"], "one of the newest"),
        ('keep_last = 1\ngroup_by = "parent"', ["b6"], "in group ''"),
        ('keep_last = 1\ncurrent = "@/links/live"', ["b1"], "although it is held"),
        ('keep_last = 1\nmatch = ["b?", "l*"]', ["latest"], "the link"),
        ('keep_last = 1\ncompanions = "{name}.sum"', ["b6.sum"], "parted from its companion"),
        ('root = ["@/data", "@/data/b1/logs"]\nkeep_last = 1', ["b1"], "although it"),
    ],
)
def test_a_wrong_plan_aborts(world, keys, victims, violation):
    world.policy(keys if "match" in keys else f'match = ["b?", "x.log"]\n{keys}')
    six_builds(world)
    world.link("links/live", "../data/b1")
    world.link("data/latest", "b6", 9 * DAY)
    world.file("data/b6.sum")
    before = world.snapshot("data")
    ran = world.run("--execute", patch=deleting_also(*victims), code=3)
    assert violation in ran.targets("ABORT (verify)")[0]
    assert world.snapshot("data") == before and ran.footer.startswith("Done. deleted=0 ")
    assert "ABORT" not in world.run().out


def test_a_plan_that_takes_every_invalid_item_is_caught_beside_the_doubt(world):
    world.policy('keep_last = 1\nvalid_marker = "absent"')
    six_builds(world)
    before = world.snapshot("data")
    ran = world.run("--execute", patch=deleting_also(*AGES), code=3)
    assert "no item would remain" in ran.targets("ABORT (verify)")[0]
    assert world.snapshot("data") == before and ran.footer.startswith("Done. deleted=0 ")
    unbroken = world.run(code=3)
    assert unbroken.targets("ABORT") == unbroken.targets("ABORT (no-valid-item)") != []


def test_a_directory_that_contains_another_roots_survivor_is_caught_without_its_guard(world):
    world.policy('root = ["@/data", "@/data/b1/logs"]\nkeep_last = 1')
    six_builds(world)
    off = without_guard("excluded")
    assert "although it is held" in world.run("--execute", patch=off, code=3).out
    off += "\nseams.holding_a_root.switch_off()"
    assert "contains an item that stays" in world.run("--execute", patch=off, code=3).out
    assert len(world.names()) == 6


def test_a_batch_that_strays_from_the_plan_aborts(world):
    world.policy("keep_last = 2")
    six_builds(world)
    stray = "seams.batch_all_items()"
    assert "a batch would delete an item that stays" in world.run("--execute", patch=stray, code=3).out
    assert len(world.names()) == 6


def test_a_plan_that_has_changed_since_it_was_verified_is_not_carried_out(world):
    world.policy("keep_last = 1")
    six_builds(world)
    before = world.snapshot("data")
    ran = world.run("--execute", patch="seams.change_stages_after_verifying()", code=3)
    assert "has not been verified" in ran.targets("ABORT (verify)")[0]
    assert world.snapshot("data") == before


def test_a_repair_goes_through_the_verifier(world):
    world.policy('keep_last = 1\ntrash = "7d"')
    six_builds(world)
    world.run("--execute")
    manifest, *_ = world.path.glob("data/.sweeper-trash/*/manifest")
    manifest.write_text("")
    before = world.snapshot("data")
    ran = world.run("repair", "--execute", patch="seams.delete_while_repairing()", code=1)
    assert "a batch would delete an item that stays" in ran.err
    assert world.snapshot("data") == before
