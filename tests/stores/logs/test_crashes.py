"""After SIGKILL at any step, the next run leaves every line once, and one ROTATED line for each archive."""

import itertools

import pytest

from tests.stores.logs.logs import KEYS, LINES, archive, archives, everything
from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.world import DAY, targets

STEPS = (
    seams.log_writing,
    seams.log_renaming,
    "os.ftruncate",
    seams.logging_outcome,
)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["parent", "self"])
def test_a_kill_at_any_step_loses_and_doubles_nothing(world, victim):
    steps = STEPS if victim == "parent" else STEPS[1:3]
    for step in itertools.count(1):
        world.policy(f'{KEYS}root = "@/{step}"\nmax_age = "1d"')
        log, old = world.file(f"{step}/run.log", content=LINES), archive(world, f"{step}/run.log", 2 * DAY)
        ran = world.run("--execute", patch=kill_at_step(step, steps, victim), code=None)
        if ran.code != -9 and "killed by signal 9" not in ran.out:
            break
        with log.open("ab") as file:
            file.write(b"written after the kill\n")
        world.run("--execute")
        assert everything(log) == LINES + b"written after the kill\n", step
        assert world.names(str(step)) == ["run.log", archives(log)[0].name], step
        assert targets(world.audit(), "ROTATED").count(str(log)) == 1, step
        assert targets(world.audit(), "DELETED").count(str(old)) == 1, step
    assert step > 2 * len(steps)
    assert "inferred" in world.audit()


def test_an_archive_whose_log_has_since_been_replaced_is_kept(world):
    world.policy(KEYS)
    log = world.file("data/run.log", content=LINES)
    world.run("--execute", patch=kill_at_step(1, [seams.log_renaming]), code=-9)
    log.write_bytes(b"fresh\n")
    assert "may be incomplete" in world.run("--execute").out
    assert everything(log) == LINES + b"fresh\n"
