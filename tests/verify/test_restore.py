"""What the verifier lets a restore do."""

import pytest

from sweeper.records.trash_format import Entries, Header
from sweeper.verify.restore import Chosen, file_time, find_violation
from tests.support import seams
from tests.support.patches import NEEDING_NOTHING, after, switching_off
from tests.support.trash import KEYS, trash_reports
from tests.support.world import DAY

SETS = 'name_format = "%Y%m%d.{part}"\nset_by = "stamp"\n'


@pytest.mark.parametrize(
    ("destinations", "to", "violation"),
    [
        ([{0: "/r/a", 1: "/r/a.sum"}], None, None),
        ([{0: "/to/a", 1: "/to/a.sum"}], "/to", None),
        ([{0: "/r/a", 1: "/r/a.sum"}], "/to", "not its place"),
        ([{0: "/r/a"}], None, "parted from its companion"),
        ([{2: "/r/b"}], None, "nobody asked"),
        ([{3: "/r/.sweeper-trash/c"}], None, "into a trash"),
        ([{0: "/r/a", 1: "/r/a.sum"}] * 2, None, "two entries"),
        ([{}], None, "without a word"),
    ],
)
def test_the_verifier_checks_a_restore(destinations, to, violation):
    paths = ["a", "a.sum", "b", ".sweeper-trash/c"]
    chosen = Chosen("batch", Header("p", "/r", "run", 0, 0), Entries(paths, (), {1: 0}, {}), [0, 1, 3])
    failed = {f"{to or '/r'}/.sweeper-trash/c"}
    found = find_violation([(chosen, each) for each in destinations], to, failed, file_time())
    assert found is None if violation is None else violation in found


def refusal(world, patch, *arguments):
    """Returns what a dry run and a real one both say, once it is plain that neither has changed anything."""
    before = world.snapshot("data")
    dry, real = (world.run("restore", *arguments, *mode, patch=patch, code=1) for mode in ((), ("--execute",)))
    assert world.snapshot("data") == before and not world.run("hold", "--list", "--json").json()["holds"]
    assert "this is a bug" in dry.out + dry.err
    return real.out + real.err


def test_nothing_is_overwritten(world):
    trash_reports(world)
    world.file("data/old-1", content=b"written since")
    while file_time() <= (world / "data/old-1").stat().st_ctime_ns:  # at most one tick of the kernel's clock
        pass
    assert "old-1 would be overwritten" in refusal(world, switching_off(seams.restore_obstacle), "data")


def test_a_file_that_comes_during_planning_fails_only_its_own_entry(world):
    trash_reports(world)
    patch = after(seams.restore_obstacle, "arguments[2] == 'old-1' and open('data/old-1', 'x').close()")
    ran = world.run("restore", "data", "--execute", patch=patch, code=1)
    assert (ran.names("RESTORED"), (world / "data/old-1").read_text()) == (["old-0", "old-2"], "")


def test_no_symlink_is_followed(world):
    world.policy(KEYS + 'match = "**"\ntype = "file"')
    world.file("data/new"), world.file("data/sub/old", 9 * DAY), world.file("elsewhere/other")
    world.run("--execute")
    (world / "data/sub").rmdir()
    world.link("data/sub", world / "elsewhere")
    assert "a symlink on the way" in refusal(world, switching_off(seams.restore_obstacle), "--run", "last")


def test_no_entry_is_passed_over_in_silence(world):
    trash_reports(world)
    patch = "seams.restore_groups.around(lambda real, *arguments: list(real(*arguments))[1:])"
    assert "old-0 would stay in the trash without a word" in refusal(world, patch, "data")


@pytest.mark.parametrize("batches", ["", 'max_rate = "1000/s"'], ids=["in one batch", "in several"])
@pytest.mark.parametrize(
    ("keys", "names"),
    [(SETS, ["20200101.a", "20200101.b"]), ('chain_start = "*.full"\n', ["1.full", "2.incr"])],
    ids=["set", "chain"],
)
def test_no_set_or_chain_comes_back_in_part(world, keys, names, batches):
    world.policy(f'keep_last = 1\ntrash = "7d"\n{keys}{batches}')
    newer = ["20200102.a", "20200102.b"] if keys == SETS else ["3.full"]
    for age, name in enumerate(reversed([*names, *newer])):
        world.file(f"data/{name}", (age + 2) * DAY)
    world.run("--execute")
    assert len(list(world.path.glob("data/.sweeper-trash/*"))) == (2 if batches else 1)
    assert f"{names[0]} would stay in the trash although" in refusal(world, NEEDING_NOTHING, f"data/{names[1]}")
    world.run("restore", f"data/{names[1]}", "--execute")
    assert world.names() == [".sweeper-trash", *names, *newer]
