"""With the search for repairs broken on purpose, the verifier refuses them all and nothing changes."""

import os

import pytest

from sweeper.config.load import load_config
from sweeper.records.locks import policy_key
from sweeper.verify.repair import Repair, find_violation
from tests.support import seams
from tests.support.health import follow_advice
from tests.support.kills import kill_at_step
from tests.support.patches import switching_off
from tests.support.trash import trash_reports
from tests.support.world import DAY

HOLDS_SEEM_LOST = """
def lost(_):
    raise seams.HoldsError.get()("lost", is_lost=True)
seams.repair_reading_holds.set(lost)
"""


def finding(seam, path):
    return f"{seam!r}.set(lambda *_: {{os.path.abspath({path!r})}})"


def refusal(world, patch):
    before = world.snapshot()
    dry, real = (world.run("repair", *mode, patch=patch, code=1).err for mode in ((), ("--execute",)))
    assert world.snapshot() == before and dry == real and "this is a bug" in real
    return real


@pytest.mark.parametrize(
    ("patch", "violation"),
    [
        (finding(seams.repair_journals, "data/new"), "is no damaged journal"),
        (finding(seams.repair_journals, "state/holds.json"), "is no damaged journal"),
        (finding(seams.repair_directories, "data"), "no directory in a state file's place"),
        (finding(seams.repair_directories, "state/spare-holds.json"), "no directory in a state file's place"),
        ("seams.repair_batches.set(os.listdir)", "its manifest is sound"),
        (HOLDS_SEEM_LOST, "the holds are not lost"),
    ],
    ids=["an item", "the holds", "a root", "a sound file", "a sound batch", "sound holds"],
)
def test_only_what_is_damaged_and_sweepers_own_is_changed(world, patch, violation):
    trash_reports(world)
    world.file("elsewhere/kept")
    world.run("hold", "--force", "elsewhere/kept")
    assert violation in refusal(world, patch)


def test_a_policy_keeps_its_own_journal(world):
    world.policy('max_age = "1d"', "workers = 1")
    world.file("data/new"), world.tree("data/old", 9 * DAY, files="abc")
    world.run("--execute", patch=kill_at_step(2, ["os.unlink"]), code=-9)
    assert "no journal that has lost its policy" in refusal(world, "seams.repair_policy_key.set(lambda *_: 'abc')")


@pytest.mark.parametrize("name", ["journal-a-b-1.jsonl.damaged", "daemon.json/inside"])
def test_what_is_held_stays_until_it_is_released(world, name):
    trash_reports(world)
    world.file(path := world.state_dir / name)
    world.run("hold", "--force", path)
    assert "although it is held" in refusal(world, switching_off(seams.repair_is_held))
    ran = world.run("repair", "--execute", code=1)
    assert path.exists()
    follow_advice(world, ran.err)
    world.run("repair", "--execute")
    assert not path.exists()


@pytest.mark.parametrize(
    ("new_name", "violation"),
    [
        ("journal-KEY-b-1.jsonl", None),
        ("journal-c-b-1.jsonl", "to no policy"),
        ("journal-KEY-b-2.jsonl", "to no policy"),
        ("../journal-KEY-b-1.jsonl", "to no policy"),
        ("journal-KEY-b-1.jsonl", "would overwrite"),
    ],
)
def test_a_journal_is_handed_only_to_a_policy_and_replaces_none(world, new_name, violation):
    world.policy("keep_last = 1")
    config = load_config(str(world.config_file))
    new_path = os.path.join(world.state_dir, new_name.replace("KEY", policy_key("p", config.policies["p"])))
    if violation == "would overwrite":
        world.file(new_path)
    found = find_violation([Repair("hand over", f"{world.state_dir}/journal-a-b-1.jsonl", "", new_path)], config, ())
    assert found is None if violation is None else violation in found
