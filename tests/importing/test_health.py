"""An imported policy cleans an ordinary tree, and raises no doubt."""

import pytest

from tests.support.world import DAY


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("15 3 * * * find @ -type f -mtime +7 -delete", 0),
        ("15 3 * * * find @ -mindepth 1 -maxdepth 1 ! -name keep -mtime +7 | xargs rm -rf", 0),
        ("15 3 * * * find @ -name '*, final.gz' -o -name '*.gz' -mtime +7 -exec rm {} +", 0),
        ("15 3 * * * find @ -type f ! -name 'DB-*' ! -name 'site-*' -mtime +7 -delete", 10),
        ("15 3 * * * ls -t @/*.gz | tail -n +4 | xargs rm", 3),
        ("15 3 * * * tmpreaper -f --mtime --protect '.X*' 7d @", 0),
        ("e @ - - - m:7d", 0),
    ],
)
def test_it_cleans_what_a_stopped_job_left_under_two_names(world, line, left):
    for day in range(10, 20):
        world.file(f"data/db-{40 - day}.gz", day * DAY, content=b"x" * 5000)
        world.file(f"data/site-{40 - day}.gz", day * DAY + 60, content=b"x" * 5000)
    world.config(world.run("import", line.replace("@", str(world / "data"))).out)
    world.run("--execute")
    assert len(world.names()) == left
    world.run("status", "--check")
