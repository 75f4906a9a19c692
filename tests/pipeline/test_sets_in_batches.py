"""Sets of directories, and of items with companions, share batches and still go whole or not at all."""

import json
from datetime import date, timedelta

import pytest

from tests.planning.rules.test_sets import PARTS, SETS, whole
from tests.support.trash import entries

COUNT = "seams.acting.before(lambda executor: print('batches', seams.count_batches(executor), flush=True))"
SHAPES = pytest.mark.parametrize("shape", ["trees", "companions"])
TRASH = pytest.mark.parametrize("trash", ["", 'trash = "7d"'])


def backups(world, shape, keys=""):
    world.policy(f'{SETS}keep_last = 1\ncompanions = "{{name}}.sum"\n{keys}')
    for name in whole(1, 2, 3, 4):
        if shape == "trees":
            world.tree(f"data/{name}")
        else:
            world.file(f"data/{name}")
            world.file(f"data/{name}.sum")


def left(world):
    names = [name for name in world.names() if name != ".sweeper-trash"]
    items = [name for name in names if not name.endswith(".sum")]
    assert names in (items, sorted([*items, *(f"{name}.sum" for name in items)]))
    return items


@SHAPES
@TRASH
def test_the_sets_go_in_one_batch(world, shape, trash):
    backups(world, shape, trash)
    before = world.names()
    assert "batches 1\n" in world.run("--execute", patch=COUNT).out and left(world) == whole(4)
    if trash:
        world.run("restore", world / "data", "--execute")
        assert world.names() == [".sweeper-trash", *before] and not entries(world)


@SHAPES
@TRASH
@pytest.mark.parametrize("part", [PARTS[0], PARTS[-1]])
def test_a_change_keeps_just_its_set(world, shape, trash, part):
    backups(world, shape, trash)
    path = world / f"data/20200102-{part}{'.sum' if shape == 'companions' else ''}"
    world.run("--execute", patch=f"import os\nseams.acting.before(lambda _: os.utime({str(path)!r}, (1, 1)))")
    assert left(world) == whole(2, 4)


def test_a_signal_finishes_the_set_of_trees_that_has_begun(world):
    backups(world, "trees")
    stop = """
        import os, signal, time
        seams.removing_tree.after(lambda *_: (os.kill(os.getppid(), signal.SIGTERM), time.sleep(0.5)), call=1)
    """
    ran = world.run("--execute", patch=stop, code=1)
    assert ran.names("DELETED") == whole(1) and left(world) == whole(2, 3, 4)


def test_each_member_of_a_set_keeps_its_own_companion_in_the_trash(world):
    backups(world, "companions", 'trash = "7d"')
    world.run("--execute")
    [manifest] = (world / "data").glob(".sweeper-trash/*/manifest")
    body = json.loads(manifest.read_text().splitlines()[1])
    pairs = {body["paths"][companion]: body["paths"][item] for companion, item in body["companions"]}
    assert pairs == {f"{name}.sum": name for name in whole(1, 2, 3)}


@pytest.mark.parametrize("layout", ["{day}-{part}", "{part}/{day}-{part}"])
@pytest.mark.parametrize(("keys", "kept_days"), [('set_by = "stamp"', [66]), ('chain_start = "*01-a"', range(60, 67))])
def test_a_change_late_in_a_long_batch_keeps_just_what_is_tied_to_it(world, layout, keys, kept_days):
    parts = "ab" if "set_by" in keys else "a"
    world.policy(f'match = "**/*"\ntype = "file"\nname_format = "%Y%m%d-*"\nmax_age = "1d"\nmin_keep = 0\n{keys}')

    def paths(days):
        return sorted(
            layout.format(day=f"{date(2020, 1, 1) + timedelta(n):%Y%m%d}", part=p) for n in days for p in parts
        )

    for path in paths(range(80)):
        world.file(f"data/{path}")
    changed = world / "data" / paths([66])[-1]
    world.run("--execute", patch=f"import os\nseams.acting.before(lambda _: os.utime({str(changed)!r}, (1, 1)))")
    top = world / "data"
    assert sorted(str(each.relative_to(top)) for each in top.rglob("2020*")) == paths(kept_days)


@pytest.mark.parametrize("lost", ["ties", "first"])
def test_the_verifier_stops_a_batch_that_could_split_a_set(world, lost):
    backups(world, "trees")
    ran = world.run("--execute", patch=f"seams.spoil_tied_steps({lost!r})", code=3)
    assert "might not go whole" in ran.targets("ABORT (verify)")[0] and left(world) == whole(1, 2, 3, 4)
