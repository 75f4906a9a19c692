import re

import pytest

from tests.support.terminal import as_seen, on_terminal
from tests.support.world import DAY


@pytest.mark.parametrize("columns", [80, 120])
def test_each_rule_has_a_row_that_fits(world, columns):
    world.policy("keep_daily = 7\nkeep_monthly = 3")
    for day in range(120):
        world.file(f"data/db-{day}.sql", day * DAY + 60)
    lines = as_seen(on_terminal(world, "scan", "-p", "p", columns=columns).out)
    rows = {found[1]: found for line in lines if (found := re.fullmatch(r"  (\w+ \w+) +(\d+) +([oOxX ]+)", line))}
    assert list(rows) == ["stays keep_daily", "stays keep_monthly", "goes expired"]
    assert (rows["stays keep_daily"][3].count("o"), sum(int(row[2]) for row in rows.values())) == (7, 120)
    assert rows["stays keep_monthly"].end() < rows["stays keep_daily"].start(3)
    assert columns - 3 <= max(row.end() for row in rows.values()) <= columns


def test_what_a_guard_holds_is_not_drawn_as_going(world):
    world.policy('max_age = "7d"\nmin_keep = 0\ncurrent = "@/live"')
    world.link("live", world.file("data/old", 30 * DAY))
    text = world.run("scan", "-p", "p").out
    assert ("skipped current  1  s\n" in text, "goes" in text) == (True, False)
    assert "skipped current" not in world.run("scan").out
