"""The progress bar: only for a person, only for a long job, and never in the way of a log line."""

import re

import pytest

from tests.support import seams
from tests.support.patches import setting
from tests.support.terminal import as_seen, on_terminal
from tests.support.world import DAY

LONG = setting(seams.progress_after_seconds, 0) + setting(seams.progress_frame_seconds, 0)
SHORT = """
    import atexit, sys
    seams.progress_after_seconds.set(1e6)
    atexit.register(lambda: print("rich" in sys.modules))
"""


@pytest.fixture
def files(world):
    world.policy('max_age = "1d"\nmin_keep = 0\nmatch = "*/*"')
    return sorted(str(world.file(f"data/{number % 4}/{number}", 2 * DAY)) for number in range(40))


@pytest.mark.parametrize("columns", [12, 80])
def test_the_bar_fits_and_leaves_every_log_line_whole(world, files, columns):
    out = on_terminal(world, "--execute", patch=LONG, columns=columns).out
    frames = [as_seen(frame)[0] for frame in re.findall(r"\r\x1b\[K((?:Scanning|Deleting)[^\r]*)", out)]
    assert {frame[:8] for frame in frames} == {"Scanning", "Deleting"}
    assert max(map(len, frames)) < columns
    assert "\n".join(as_seen(out)) == re.sub(r"(?m)^\S+ ", "", world.audit())
    assert world.files() == []


def test_a_view_takes_the_bar_away_before_it_prints(world, files):
    out = on_terminal(world, "scan", patch=LONG).out
    assert "Scanning" in out
    assert as_seen(out)[0] == "Cleanup Scan Results"


def test_a_short_job_has_no_bar_and_does_not_load_rich(world, files):
    out = on_terminal(world, patch=SHORT, fresh=True).out
    assert "\r" not in out
    assert out.endswith("\nFalse\n")


def test_no_bar_without_a_terminal_beside_a_pipe_or_when_quiet(world, files):
    assert world.run(patch=LONG).err == ""
    assert on_terminal(world, patch=LONG, streams=["stderr"]).out == ""
    assert "Scanning" not in on_terminal(world, "--quiet", patch=LONG).out
    assert "Scanning" not in on_terminal(world, patch=LONG, env={"TERM": "dumb"}).out
