"""Under `max_rate` one tree can take hours. What changes in that time must still count."""

import pytest

from tests.pipeline.test_max_rate import TIMED
from tests.pipeline.test_timeout import UP_WHEN_THROTTLED
from tests.support.world import DAY

RULES = 'max_age = "1d"\nmin_keep = 0\ntype = "dir"\n'
WITH_COMPANION = 'max_rate = "999/s"\ncompanions = ["{name}.json"]\n'
MOVE = 'action = "move"\nmove_to = "@/cold"\n'
TIMES_OUT = 'max_rate = "1/day"\ntimeout = "1h"\n'
# Runs a command once, while the first file of a tree waits for its turn.
MEANWHILE = """
    seams.taking_turn.before(lambda _: os.system("[ -e ran ] || {{ touch ran; {command}; }}"))
    seams.confining.switch_off()
"""
BY_COPYING = """
    seams.can_rename_to_destination.set(lambda *_: False)
"""
CANNOT_RENAME = """
    import errno
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")
    seams.renaming_aside.set(refuse)
"""


@pytest.mark.parametrize(
    ("keys", "command", "left"),
    [
        ("", "true", []),
        ("", "echo new > data/old.json", ["old.json"]),
        ("", "mkdir data/old", ["old", "old.json"]),
        (MOVE, "echo new > data/old.json", ["old.json"]),
    ],
    ids=["nothing", "rewritten", "its item is back", "rewritten during a move"],
)
def test_a_companion_is_judged_again_after_its_tree(world, keys, command, left):
    world.tree("data/old", 9 * DAY)
    world.file("data/old.json", 9 * DAY)
    (world / "cold").mkdir()
    world.policy(RULES + WITH_COMPANION + keys)
    world.run("--execute", patch=BY_COPYING + MEANWHILE.format(command=command))
    assert (world / "ran").exists() and world.names() == left


def test_a_timeout_leaves_no_part_of_a_tree_under_its_own_name(world):
    for name in "one", "two":
        world.tree(f"data/{name}", 9 * DAY, files="abc")
    world.policy(RULES + TIMES_OUT)
    ran = world.run("--execute", patch=UP_WHEN_THROTTLED + CANNOT_RENAME, code=1)
    assert len(ran.targets("DELETED")) == len(world.names()) == 1 and len(world.files()) == 3


def test_companions_that_a_timeout_leaves_go_in_the_next_run(world):
    world.tree("data/old", 9 * DAY, files=())
    world.file("data/old.json", 9 * DAY)
    world.policy(RULES + TIMES_OUT + 'companions = "{name}.json"')
    assert world.run("--execute", patch=UP_WHEN_THROTTLED, code=1).names("DELETED") == ["old"]
    assert world.run("--execute").names("DELETED") == ["old.json"] and world.names() == []


def test_a_moved_tree_is_removed_at_the_rate(world):
    world.tree("data/old", 9 * DAY, files=map(str, range(21)))
    (world / "cold").mkdir()
    world.policy(RULES + MOVE + 'max_rate = "100/s"')
    world.run("--execute", patch=BY_COPYING + TIMED)
    times = sorted(map(float, (world / "times").read_text().split()))
    assert world.names() == [] and len(world.files("cold")) == 21 and times[-1] - times[0] >= 0.18


def test_a_timeout_leaves_nothing_of_a_moved_tree_behind(world):
    world.tree("data/old", 9 * DAY, files="abc")
    (world / "cold").mkdir()
    world.policy(RULES + MOVE + TIMES_OUT)
    ran = world.run("--execute", patch=BY_COPYING + UP_WHEN_THROTTLED, code=1)
    assert ran.names("MOVED") == ["old"] and world.names() == [] and len(world.files("cold")) == 3
