"""`check` says what really comes of two policies that select the same items."""

import pytest

from tests.support.world import DAY

KEYS = 'max_age = "1d"\nmin_keep = 0\n'
INSIDE = 'root = "@/data"\nmatch = "*/*.log"\n'


@pytest.mark.parametrize(
    ("b", "says", "a_deletes"),
    [
        ('root = "@/data"\n', "neither is narrower, so they stay until both let them go", False),
        ('root = "@/data"\nmatch = "b*"\n', "b is narrower, and so decides", False),
        ('root = "@/data"\nreview = true\n', "a never deletes them, since b leaves them to a person", False),
        (INSIDE, "they lie in items of a, and go with those unless a floor or marker of b keeps them", False),
        (INSIDE + "min_keep = 0\n", "they lie in items of a", True),
        (INSIDE + "review = true\n", "a never deletes them, since b leaves them to a person", False),
        ('root = "@/data/build"\n', "a never deletes the directory around them, since b needs it", False),
        ('root = "@/data/build"\nmissing_ok = true\n', "they lie in items of a", True),
    ],
)
def test_the_warning_matches_what_a_run_does(world, b, says, a_deletes):
    world.tree("data/build", 5 * DAY, files=("x.log",))
    world.config(f'[policy.a]\nroot = "@/data"\n{KEYS}[policy.b]\n{b}max_age = "9d"')
    assert says in " ".join(world.run("check").out.split())
    world.sweep("--policy", "a")
    assert world.names() == ([] if a_deletes else ["build"])
