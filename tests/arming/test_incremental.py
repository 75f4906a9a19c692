"""Armed runs use the directory index."""

import pytest


@pytest.mark.parametrize(("way", "file"), [("timer", "systemd/system/sweeper@.service"), ("cron", "cron.d/sweeper")])
def test_armed_runs_are_incremental(world, way, file):
    world.policy('max_age = "30d"\nschedule = "@daily"')
    (world / "image").mkdir()
    world.run("arm", way, "--dry-run", "--destdir", world / "image")
    assert " --incremental " in (world / "image/etc" / file).read_text()
