"""A marker or a `current` link that appears while one slow file goes keeps the later items of the same batch."""

import threading
import time

import pytest

from tests.planning.rules.test_sets import whole
from tests.support.meddling import between_plan_and_removal
from tests.support.world import DAY

SET_BY, COMPANIONS = 'set_by = "stamp"\n', 'companions = "{name}.sum"\n'


def run_and_protect(world, directory, protect, slow_call="os.unlink"):
    """The removal of the first day's last file lasts until the test has called `protect`, which no worker may do."""
    slow, sign = whole(1)[-1], world / "protected"

    def meanwhile():
        while (directory / slow).exists():
            time.sleep(0.005)
        protect()
        time.sleep(0.1)
        sign.touch()

    patch = f"""
        import os, time
        def wait(name, *_):
            while name == {slow!r} and not os.path.exists({str(sign)!r}):
                time.sleep(0.005)
        seams.of({slow_call!r}).after(wait)
    """
    threading.Thread(target=meanwhile, daemon=True).start()
    world.run("--execute", patch=patch)
    return sorted(each.name for each in directory.glob("2020*"))


def backups(world, keys, directory="data"):
    """Returns a function from some items to their names and those of their companions."""
    world.policy(f'name_format = "%Y%m%d-{{part}}"\nmax_age = "1d"\nmin_keep = 0\n{keys}')

    def families(items):
        return sorted([*items, *(f"{item}.sum" for item in items if COMPANIONS in keys)])

    for name in families(whole(1, 2, 3, 4)):
        world.file(f"{directory}/{name}")
    return families


SHAPES = pytest.mark.parametrize("keys", ["", SET_BY, COMPANIONS, SET_BY + COMPANIONS, SET_BY + 'trash = "7d"\n'])


@SHAPES
def test_a_marker_keeps_the_rest(world, keys):
    families, data = backups(world, keys), world / "data"
    left = run_and_protect(world, data, (data / ".sweeper-keep").touch, "os.rename" if "trash" in keys else "os.unlink")
    assert left == families(whole(2, 3, 4))


@SHAPES
def test_a_moved_link_keeps_its_target(world, keys):
    data, link, live = world / "data", world / "current", whole(3)[-1]
    families = backups(world, f'{keys}current = "{link}"')
    link.symlink_to(world.file("data/live"))

    def move_link():
        link.unlink()
        link.symlink_to(data / live)

    left = run_and_protect(world, data, move_link, "os.rename" if "trash" in keys else "os.unlink")
    assert left == families(whole(3) if SET_BY in keys else [live])


def test_a_marker_for_one_item_keeps_it(world):
    backups(world, 'keep_marker = "{name}.keep"')
    marked = whole(3)[0]
    left = run_and_protect(world, world / "data", (world / f"data/{marked}.keep").touch)
    assert left == [marked, f"{marked}.keep"]


def test_a_marker_keeps_the_rest_of_a_small_directory_among_others(world):
    backups(world, 'match = "*/*"', "data/a")
    other, data = world.file(f"data/b/{whole(2)[0]}"), world / "data/a"
    assert run_and_protect(world, data, (data / ".sweeper-keep").touch) == whole(2, 3, 4)
    assert not other.exists()


@pytest.mark.parametrize(
    ("keys", "marker", "left"),
    [("", "b/.Sweeper-Keep", "b"), ("", ".SWEEPER-KEEP", "abc"), ('keep_marker = "{name}.keep"', "b/x.KEEP", "b")],
)
def test_a_misspelt_marker_that_is_placed_after_the_plan_keeps_its_items(world, keys, marker, left):
    world.policy(f'match = "*/x"\nmax_age = "1d"\nmin_keep = 0\n{keys}')
    files = {name: world.file(f"data/{name}/x", 2 * DAY) for name in "abc"}
    world.run("--execute", patch=between_plan_and_removal(f"open({str(world / 'data' / marker)!r}, 'w').close()"))
    assert [name for name, path in files.items() if path.exists()] == list(left)
