"""A kill at any step among sets, and another in the run after it, leaves only whole sets in the end."""

import os

import pytest

from tests.pipeline.test_split_sets import LIMIT, ONE_BY_ONE, TRASH, names
from tests.planning.rules.test_sets import backups, whole
from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.world import targets

STEPS = [seams.window_begun, seams.unlinking, seams.batch_logged, seams.window_ended]


@pytest.mark.parametrize("step", range(1, 13))
@pytest.mark.parametrize("keys", ["", TRASH, ONE_BY_ONE], ids=["deleting", "trashing", "one by one"])
def test_two_kills_leave_no_part_of_a_set(world, keys, step):
    backups(world, LIMIT + keys)
    world.run("--execute", patch=kill_at_step(step, STEPS), code=-9)
    world.run("--execute", patch=kill_at_step(4, STEPS), code=None)
    world.run("--execute")
    assert names(world) == whole(2, 3, 4)
    assert list(map(os.path.basename, targets(world.audit(), "TRASHED" if keys == TRASH else "DELETED"))) == whole(1)
