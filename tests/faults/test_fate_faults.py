"""A kill or a full destination leaves each item whole in one place, no partial copy, and one line for each."""

import gzip
import itertools
import mmap
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from sweeper.linux import copying
from tests.faults import forked
from tests.faults.scale import dice, scaled
from tests.support import seams
from tests.support.fates import COMPRESS, MOVE, entries_of
from tests.support.world import DAY, beneath, targets

MATCH = 'match = ["*.item", "a/*.item", "a/b/*.item"]\n'
POLICIES = {
    "compress": COMPRESS + MATCH,
    "rename": MOVE + MATCH + 'companions = "{name}.sum"',
    "copy": MOVE + MATCH + 'companions = "{name}.sum"',
}
# A profiler cannot see a call through ctypes, so `checked`, which follows each rename, counts too.
_CALLS = {os.write, os.open, os.mkdir, os.fchown, os.rmdir, os.utime, os.unlink, os.fsync, os.symlink}


def killing_at(nth, only_the_worker):
    """Counts the calls of the recovery, the executor and all workers together."""

    def patch():
        calls, parent = memoryview(mmap.mmap(-1, 8)).cast("q"), os.getpid()

        def count(frame, event, function):
            if function in _CALLS if event == "c_call" else event == "call" and frame.f_code.co_name == "checked":
                calls[0] += 1
                if calls[0] == nth:
                    os.kill(os.getpid() if only_the_worker else parent, signal.SIGKILL)
                    forked.die()

        def watched(real, *arguments):
            sys.setprofile(count)
            try:
                return real(*arguments)
            finally:
                sys.setprofile(None)

        seams.acting.around(watched)
        seams.recovering_one.around(watched)

    return patch


def make_items(world, dice, way):
    """Returns the path of each item and companion from the root."""
    paths = []
    for number in range(dice.randint(2, 6)):
        name = f"{dice.choice(('', 'a/', 'a/b/'))}{number}.item"
        for path in [name, *[f"{name}.sum"] * (way != "compress" and dice.random() < 0.5)]:
            is_tree = way != "compress" and dice.random() < 0.4
            for file in ("/x", "/sub/y", "/sub/z") if is_tree else ("",):
                world.file(f"data/{path}{file}", content=dice.randbytes(dice.choice((0, 10, 70_000))))
            paths.append(path)
    for directory in filter(os.path.isdir, beneath(world / "data")):
        os.chmod(directory, dice.choice((0o755, 0o750, 0o2775)))
    world.age("data", 9 * DAY)
    return paths


def part(entries, top):
    return {path[len(top) :]: facts for path, facts in entries.items() if f"{path}/".startswith(f"{top}/")}


def copies(world, way):
    """Returns what has a real name in the destination, in the form of its source."""
    if way != "compress":
        return entries_of(world / "archive")
    found = {path[:-3]: facts for path, facts in entries_of(world / "data").items() if path.endswith(".gz")}
    return {path: (*facts[:4], gzip.decompress(facts[4]), False) for path, facts in found.items()}


def check_at_any_moment(world, way, paths, before):
    """Returns how many items have left."""
    sources, made = entries_of(world / "data"), copies(world, way)
    for path in paths:
        found = [each for each in (part(sources, path), part(made, path)) if each]
        assert found, f"{path} is lost"
        assert all(each == part(before, path) for each in found), f"a part of {path} has its real name"
    logged = targets(world.audit().rpartition("\n")[0], word_of(way))
    assert not any(map(os.path.lexists, logged)), "logged too soon"
    return sum(path not in sources for path in paths)


def word_of(way):
    return "COMPRESSED" if way == "compress" else "MOVED"


def trial(world, way, dice, seen, patches=()):
    for path in [world / "data", world / "state", world / "log", *(world / "archive").iterdir()]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    world.policy(POLICIES[way])
    paths = make_items(world, dice, way)
    before, reach = entries_of(world / "data"), 60
    while True:
        kill = killing_at(dice.randint(1, reach), only_the_worker=dice.random() < 0.25)
        ran = forked.run(world, "--execute", code=None, patches=[*patches, kill])
        left = check_at_any_moment(world, way, paths, before)
        if not ran.code:
            break
        assert ran.code == -signal.SIGKILL or "was killed by signal 9" in ran.out, ran
        reach += 25  # so that the last calls are hit too, and a run ends
        seen["kills"] += 1
        seen["left lines to infer"] += left > len(targets(world.audit(), word_of(way)))
        seen["left a passing name"] += any(".sweeper-" in path for path in everything(world))
    assert sorted(targets(world.audit(), word_of(way))) == sorted(str(world / "data" / each) for each in paths), (
        "lost or doubled line"
    )
    assert left == len(paths), "in two places"
    assert not [path for path in everything(world) if ".sweeper-" in path], "left behind"
    for path, facts in copies(world, way).items():
        assert facts[:3] == before[path][:3] and facts[3] < (world.now - DAY) * 1e9, "renewed, or another mode"
    assert not list(world.state_dir.glob("journal-*"))


def everything(world):
    return beneath(world / "data") + beneath(world / "archive")


@pytest.fixture(params=POLICIES)
def way(world, request):
    request.getfixturevalue("other_disk") if request.param == "copy" else (world / "archive").mkdir()
    return request.param


@pytest.mark.timeout(0)  # each run has its own
def test_random_kills_leave_each_item_whole_with_one_line(world, way, report):
    seen, trials = Counter(), itertools.count()
    while seen["kills"] < scaled(40, 334):
        trial(world, way, dice(way, next(trials)), seen)
    report(f"{dict(seen)} in {next(trials)} trials")
    assert seen["left lines to infer"]


def test_trials_fail_without_the_journal(world, way):
    with pytest.raises(AssertionError, match=r"lost or doubled line|left behind|in two places|renewed"):
        for number in range(50):
            patch = lambda: seams.window_begun.set(lambda self, entries: None)  # noqa: E731
            trial(world, way, dice(way, "without a journal", number), Counter(), [patch])


def test_recovery_removes_no_copy_that_differs(world, other_disk):
    world.policy(MOVE)
    world.file("data/a", 3 * DAY, b"first")
    forked.run(
        world, "--execute", code=-signal.SIGKILL, patches=[forked.before(seams.action_checking_sources, kill_all)]
    )
    world.file("data/a", 3 * DAY, b"first, and more")
    ran = forked.run(world, "--execute")
    assert "the two now differ, so both stay" in ran.out
    assert ((other_disk / "a").read_text(), (world / "data/a").read_text()) == ("first", "first, and more")
    assert not targets(world.audit(), "MOVED")


def test_recovery_leaves_an_equal_file_that_was_there_before_the_batch(world, other_disk):
    world.policy(MOVE)
    source = world.file("data/a", 3 * DAY)
    plant = forked.before(seams.acting, lambda: shutil.copy2(source, other_disk))
    kill = forked.before(seams.action_moving_family, kill_all)
    forked.run(world, "--execute", code=-signal.SIGKILL, patches=[plant, kill])
    assert forked.run(world, "--execute").names("SKIPPED (destination") == ["a"]
    assert world.names() == world.names("archive") == ["a"]


@pytest.mark.root
def test_recovery_waits_until_the_destination_is_mounted_again(world, mounts):
    disk = mounts.tmpfs("disk")
    mounts.bind(disk, "archive"), world.file("disk/.mounted"), world.file("data/a", 3 * DAY)
    world.policy(MOVE + 'move_to_require_file = ".mounted"')
    forked.run(world, "--execute", code=-signal.SIGKILL, patches=[forked.before(seams.action_finishing, kill_all)])
    subprocess.run(["umount", world / "archive"], check=True)
    assert "will try again" in forked.run(world, "--execute", code=3).out
    mounts.bind(disk, "archive")
    forked.run(world, "--execute")
    assert (targets(world.audit(), "MOVED"), world.names("archive")) == ([str(world / "data/a")], [".mounted", "a"])


def test_a_signal_during_a_copy_leaves_the_source_and_no_copy(world):
    world.policy(COMPRESS)
    world.file("data/a", 3 * DAY, content := os.urandom(3 << 20))

    def patch():
        def write_after_a_signal(source, target, stop):
            os.write(target, b"a part")
            os.kill(os.getppid(), signal.SIGTERM)
            while not stop.requested:
                time.sleep(0.01)
            copying.GZIP.write(source, target, stop)

        encoding = copying.GZIP._replace(write=write_after_a_signal)
        seams.compressed_form.set(seams.compressed_form.get()._replace(encoding=encoding))

    ran = forked.run(world, "--execute", code=1, patches=[patch])
    assert "stopped by a signal" in ran.out
    assert (world.names(), (world / "data/a").read_bytes()) == (["a"], content)
    assert not list(world.state_dir.glob("journal-*"))


def kill_all():
    os.killpg(0, signal.SIGKILL)


@pytest.mark.root
@pytest.mark.parametrize("options", ["size=1m", "size=8m,nr_inodes=5"])
def test_a_full_destination_fails_what_does_not_fit_and_moves_the_rest_later(world, mounts, options):
    mounts.tmpfs("archive", options)
    world.policy(POLICIES["copy"])
    world.file("data/0.item"), world.file("data/1.item/x"), world.file("data/1.item/y"), world.file("data/1.item/z")
    world.file("data/1.item.sum", content=os.urandom(2 << 20)), world.file("data/2.item")
    before = entries_of(world.age("data", 9 * DAY))
    ran = forked.run(world, "--execute", code=1)
    assert ran.names("MOVED") == world.names("archive") == ["0.item", "2.item"]
    assert len(ran.names("FAILED (not moved: No space left")) == len(ran.names("SKIPPED")) == 1
    assert entries_of(world / "data") == {path: facts for path, facts in before.items() if path.startswith("1.")}
    subprocess.run(["mount", "-o", "remount,size=8m,nr_inodes=99", world / "archive"], check=True)
    forked.run(world, "--execute")
    assert (entries_of(world / "archive"), world.names()) == (before, [])
    assert len(targets(world.audit(), "MOVED")) == 4


@pytest.mark.root
@pytest.mark.parametrize("filesystem", ["tmpfs", "ext4"])
def test_a_file_whose_archive_does_not_fit_stays_whole(world, mounts, filesystem):
    free = shutil.disk_usage(getattr(mounts, filesystem)("data")).free
    world.policy(POLICIES["compress"])
    noise = os.urandom(free * 2 // 3)
    world.file("data/0.item", 9 * DAY, noise), world.file("data/1.item", 9 * DAY, b"text" * 9999)
    ran = forked.run(world, "--execute", code=1)
    assert (ran.names("FAILED (not compressed: No space left"), ran.names("COMPRESSED")) == (["0.item"], ["1.item"])
    assert world.files() == ["0.item", "1.item.gz"]
    assert (world / "data/0.item").read_bytes() == noise
