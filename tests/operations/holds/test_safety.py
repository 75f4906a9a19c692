"""Holds that arrive during a run, cannot be read, or meet a full disk."""

import contextlib
import json
import os
import subprocess
import time

import pytest

from tests.support import seams
from tests.support.databases import EVENTS, Db
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import before, setting, switching_off
from tests.support.six_builds import six_builds
from tests.support.users import NOBODY
from tests.support.world import DAY, targets

EXPIRE = 'max_age = "7d"\nmin_keep = 0\n'
ADHOC = ("--root", "data", "--max-age", "7d", "--audit-log", "own/log", "--execute")
# The first batch that is handed out waits for a line on standard input.
PAUSED = before(seams.batch_started, "print('paused', file=sys.stderr, flush=True); sys.stdin.readline()", call=1)


def holding(*paths):
    return between_plan_and_removal(f"import sweeper; sweeper.hold(sweeper.load_config(), {list(paths)!r})")


def paused_run(world, keys=""):
    """Returns a run that has cleared the batch for `a`, and has the one for `b` in its journal."""
    world.policy(f'{EXPIRE}{keys}root = ["@/data/a", "@/data/b"]')
    for name in ("a/1", "b/1", "b/2"):
        world.file(f"data/{name}", 30 * DAY)
    run = world.start("--execute", patch=PAUSED, stdin=subprocess.PIPE)
    assert run.stderr.readline() == b"paused\n"
    return run


def placed(world, *paths):
    """Starts the command, and returns it once it has written the holds."""
    process = world.start("hold", *paths)
    while "HELD" not in world.audit():
        assert process.poll() is None
        time.sleep(0.01)
    return process


def test_a_hold_placed_after_planning_keeps_the_item_with_its_companions(world):
    world.policy(f'{EXPIRE}match = "*.tar"\ncompanions = "{{name}}.sum"')
    for name in ("a.tar", "a.tar.sum", "b.tar", "b.tar.sum"):
        world.file(f"data/{name}", 30 * DAY)
    ran = world.run("--execute", patch=holding("data/a.tar.sum"))
    assert ran.names("SKIPPED (hold") == world.names() == ["a.tar", "a.tar.sum"]
    assert ran.footer.startswith("Done. deleted=2 skipped=2")


def test_a_hold_placed_after_planning_keeps_rows(world):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (id INTEGER PRIMARY KEY, t REFERENCES t ON DELETE CASCADE)").fill(4)
    db.insert([(8, 1), (9, 3)], "c")
    db.policy()
    world.run("--execute", patch=holding("app/app.db#t/2", "app/app.db#c/9"))
    assert (db.column(), db.column("SELECT id FROM c")) == ([2, 3], [9])


def test_a_hold_reaches_a_batch_that_is_already_in_the_journal(world):
    run = paused_run(world)
    hold = placed(world, "data/b/1")
    assert world.finish(run, b"\n").names("SKIPPED (hold") == ["1"]
    assert (world.finish(hold).code, world.files()) == (0, ["b/1"])


@pytest.mark.parametrize("held", ["data/a/1", "data/a"])
def test_the_command_fails_if_a_batch_under_way_takes_the_item(world, held):
    run = paused_run(world)
    hold = placed(world, held)
    world.finish(run, b"\n")
    ran = world.finish(hold)
    assert (ran.code, "a/1 went before the hold took effect" in ran.err, world.files()) == (1, True, [])


@pytest.mark.parametrize(("keys", "word"), [('trash = "7d"\n', "TRASHED"), ('action = "compress"\n', "COMPRESSED")])
def test_a_directory_is_held_though_a_batch_under_way_trashes_or_compresses_in_it(world, keys, word):
    run = paused_run(world, keys)
    hold = placed(world, "data/a")
    assert "1" in world.finish(run, b"\n").names(word) and "1" not in world.names("data/a")
    ran = world.finish(hold)
    assert (ran.code, "went before" in ran.err) == (0, False)


@pytest.mark.parametrize("held", ["data", "data/old"])
def test_the_command_fails_for_a_tree_that_a_run_is_deleting(world, held):
    world.policy(EXPIRE, "workers = 1")
    world.tree("data/old", 30 * DAY, files="abc")
    pause = before("os.unlink", "if arguments[0] == 'b': os.write(2, b'paused\\n'); open('go').read()")
    os.mkfifo(world / "go")
    run = world.start("--execute", patch=pause)
    assert run.stderr.readline() == b"paused\n" and world.names()[0].startswith(".sweeper-")
    hold = placed(world, held)
    (world / "go").write_text("")
    world.finish(run)
    ran = world.finish(hold)
    assert (ran.code, "data/old went before the hold took effect" in ran.err, world.names()) == (1, True, [])


@pytest.mark.parametrize(("held", "code", "left"), [("t/1", 1, [3]), ("c/8", 0, [1, 3]), ("t/3", 0, [3])])
def test_the_command_fails_if_a_batch_under_way_takes_the_row(world, held, code, left):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (id INTEGER PRIMARY KEY, t REFERENCES t ON DELETE CASCADE)").fill(2, 1)
    db.insert([(8, 1)], "c")
    db.policy(backup="false")
    run = world.start("--execute", patch=PAUSED, stdin=subprocess.PIPE)
    assert run.stderr.readline() == b"paused\n"
    hold = placed(world, f"app/app.db#{held}")
    world.finish(run, b"\n")
    ran = world.finish(hold)
    assert (ran.code, "before the hold took effect" in ran.err, db.column()) == (code, bool(code), left)


def test_the_command_promises_nothing_while_a_run_is_stuck_in_a_batch(world):
    run = paused_run(world)
    impatient = setting(seams.hold_patience, 0.05)
    for _ in range(2):
        assert "a run is still busy" in world.run("hold", "data/b/1", patch=impatient, code=1).err
    world.finish(run, b"\n")
    assert world.files() == ["b/1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "damaged"),
        ('{"version": 1, "serial": 1, "holds": {}}', "damaged"),
        ('{"version": 1, "serial": 1, "holds": [{"targets": ["/a"]}]}', "damaged"),
        ('{"version": 2}', "newer sweeper"),
    ],
)
def test_nothing_is_deleted_or_overwritten_if_the_holds_cannot_be_read(world, content, message):
    world.policy(EXPIRE)
    six_builds(world)
    file = world.file("state/holds.json", content=content.encode())
    assert message in world.sweep(code=1).out
    assert message in world.run("status", "--check", "--quiet", code=1).out
    assert message in world.run("hold", "data/b1", code=1).err
    assert (len(world.names()), file.read_text()) == (6, content)


def test_a_run_stops_if_the_holds_are_damaged_after_planning(world):
    world.policy(EXPIRE)
    six_builds(world)
    ran = world.run("--execute", patch=between_plan_and_removal("open('state/holds.json', 'w').close()"), code=1)
    assert ("damaged" in ran.out, len(world.names())) == (True, 6)


@pytest.mark.root
def test_a_user_who_cannot_read_the_holds_gets_a_dry_run_but_deletes_nothing(world):
    world.policy(EXPIRE)
    six_builds(world)
    world.run("hold", "data/b1")
    world.tree("own")
    for directory in ("data", "own"):
        world.give_to(NOBODY, directory)
    assert "may list items that are held" in world.run(user=NOBODY).out
    world.run(*ADHOC, user=NOBODY, code=1)
    world.file("own/state/holds.json").chmod(0)
    world.give_to(NOBODY, "own")
    assert "cannot be read" in world.run(*ADHOC, "--state-dir", "own/state", user=NOBODY, code=1).out
    assert len(world.names()) == 6


@pytest.mark.root
@pytest.mark.parametrize(
    ("directory_mode", "file_mode", "can_tell"),
    [(0o700, 0o640, False), (0o751, 0o640, True), (0o755, 0o640, True), (0o755, 0o644, True)],
)
def test_a_run_with_its_own_state_dir_obeys_holds_that_it_may_not_read(world, directory_mode, file_mode, can_tell):
    world.policy(EXPIRE)
    six_builds(world)
    world.run("hold", "data/b1")
    world.state_dir.chmod(directory_mode)
    (world.state_dir / "holds.json").chmod(file_mode)
    world.tree("own")
    for directory in ("data", "own"):
        world.give_to(NOBODY, directory)
    ran = world.run(*ADHOC, "--state-dir", "own/state", user=NOBODY, code=0 if can_tell else 1)
    assert ("cannot tell what is held" in ran.out) != can_tell
    assert world.names() == (["b1", "b4", "b5", "b6"] if can_tell else ["b1", "b2", "b3", "b4", "b5", "b6"])


def test_a_run_with_its_own_state_dir_stops_if_the_configured_holds_are_damaged(world):
    world.policy(EXPIRE)
    six_builds(world)
    world.file("state/holds.json", content=b"{")
    assert "damaged" in world.run(*ADHOC, "--state-dir", "own/state", code=1).out
    assert len(world.names()) == 6


def test_the_verifier_catches_a_held_item_that_planning_missed(world):
    world.policy(EXPIRE)
    six_builds(world)
    world.run("hold", "data/b1/logs")
    blind = switching_off(seams.hold_on_path)
    assert "would be deleted although it is held" in world.run("--execute", patch=blind, code=3).out
    assert len(world.names()) == 6


def test_commands_at_the_same_time_lose_no_hold(world):
    world.policy(EXPIRE)
    for process in [world.start("hold", "--force", f"data/{number}") for number in range(8)]:
        assert world.finish(process).code == 0
    assert len(world.run("hold", "--list", "--json").json()["holds"]) == len(targets(world.audit(), "HELD")) == 8


def test_an_ended_hold_keeps_nothing_and_leaves_the_file_with_the_next_change(world):
    world.policy(EXPIRE)
    six_builds(world)
    ended = {"user": "root", "placed": 1, "until": 2, "reason": "", "targets": [str(world / "data/b1")]}
    file = world.file("state/holds.json", content=json.dumps({"version": 1, "serial": 1, "holds": [ended]}).encode())
    assert world.sweep().names("DELETED") == ["b1", "b2", "b3"]
    world.run("hold", "data/b4")
    assert "data/b1" not in file.read_text()


def test_a_log_that_fails_stops_a_release_but_not_a_hold(world):
    world.policy(EXPIRE)
    six_builds(world)
    world.audit_log.mkdir(parents=True)
    assert "placed, but not logged" in world.run("hold", "data/b1", code=1).err
    assert "cannot write the audit log" in world.run("release", "data/b1", code=1).err
    assert world.run().names("SKIPPED") == ["b1"]


@pytest.mark.root
def test_holds_change_on_a_full_disk(world, mounts):
    disk = mounts.ext4("disk")
    world.policy(EXPIRE, 'audit_log = "@/disk/audit.log"\nstate_dir = "@/disk/state"')
    world.run("--execute")
    six_builds(world)
    for command, held in (("hold", ["b1"]), ("release", [])):
        with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1024))
        assert os.statvfs(disk).f_bavail == 0
        world.run(command, "data/b1")
        assert world.run().names("SKIPPED") == held
    assert len(targets((disk / "audit.log").read_text(), "RELEASED")) == 1


@pytest.mark.root
@pytest.mark.parametrize("command", ["hold", "release"])
def test_root_writes_no_holds_where_another_user_could_choose(world, command):
    world.policy(EXPIRE)
    world.config_file.chmod(0o666)
    assert "chmod go-w" in world.run(command, "data", code=2).err
    assert not world.state_dir.exists()
