"""The daemon starts, watches and ends its runs, and makes up those that it has missed."""

import os
import time

import psutil
import pytest

from sweeper.records.history import read_history
from tests.daemon.helpers import NEW_YEAR, YEARLY, blocking, has_lock_open, two_policies
from tests.support import seams
from tests.support.patches import setting
from tests.support.world import DAY, targets


@pytest.mark.parametrize(
    ("options", "words"), [((), "would delete 0, would compress 1"), (("--execute",), "deleted 0, compressed 1")]
)
def test_the_status_line_counts_other_fates(world, daemon, options, words):
    world.file("a/old", 9 * DAY), world.file("a/new")
    world.config(f'[policy.a]\nroot = "@/a"\naction = "compress"\n{YEARLY}')
    daemon.miss("a")
    daemon.start(*options)
    daemon.settle()
    assert f"last: a done, {words}; " in daemon.status


def test_without_execute_it_says_so_and_only_records(world, daemon):
    two_policies(world)
    daemon.miss("a")
    daemon.start()
    daemon.settle()
    assert "every run is a dry run and nothing is deleted" in daemon.output
    assert daemon.status.startswith("mode=--dry-run; last: a done, would delete 1; next: a at ")
    assert [(run.execute, run.deleted) for run in daemon.runs("a")] == [(False, 1)]
    assert world.names("a") == ["new", "old"]
    daemon.stop()
    daemon_messages = [each for each in daemon.messages if each in ("READY=1", "STOPPING=1")]
    assert daemon_messages == ["READY=1", "STOPPING=1"]


def test_a_missed_run_is_made_up_once(world, daemon):
    two_policies(world)
    daemon.miss("a")
    for _ in range(2):
        daemon.start("--execute")
        daemon.settle()
        daemon.stop()
    assert (world.names("a"), world.names("b")) == (["new"], ["new", "old"])
    assert targets(world.audit(), "DELETED") == [str(world / "a/old")]
    assert (len(daemon.runs("a")), len(daemon.runs("b"))) == (1, 0)


def test_a_first_run_that_was_missed_is_made_up_too(world, daemon):
    two_policies(world)
    daemon.start("--policy", "b")
    daemon.stop()
    daemon.start("--policy", "b", clock=NEW_YEAR + DAY)
    daemon.settle()
    assert (len(daemon.runs("a")), len(daemon.runs("b"))) == (0, 1)


def test_a_hung_run_stalls_no_other_and_is_not_overlapped(world, daemon):
    two_policies(world)
    with blocking(world, "a"):
        daemon.start("--execute", clock=NEW_YEAR - DAY)
        daemon.set_clock(NEW_YEAR)
        hung = daemon.child("a")
        daemon.wait_for(lambda: len(daemon.runs("b")) == 1 and daemon.status.endswith("running: a"))
        daemon.set_clock(NEW_YEAR + 400 * DAY)
        daemon.wait_for(lambda: len(daemon.runs("b")) == 2 and daemon.status.endswith("running: a"))
        assert "a: due, but its last run has been going for" in daemon.output
        assert psutil.Process(daemon.process.pid).children() == [hung]
    daemon.settle()
    assert (world.names("a"), world.names("b"), len(daemon.runs("a"))) == (["new"], ["new"], 1)


def test_many_hung_runs_do_not_keep_the_rest_waiting(world, daemon):
    names = [f"p{number}" for number in range(5)]
    for name in names:
        world.tree(name if name == "p4" else f"held/{name}")
    roots = {name: "@/p4" if name == "p4" else f"@/held/{name}" for name in names}
    world.config("".join(f'[policy.{name}]\nroot = "{root}"\n{YEARLY}' for name, root in roots.items()))
    daemon.miss(*names)
    with blocking(world, "held"):
        daemon.start("--execute", patch=setting(seams.young_run_seconds, 0.5))
        daemon.wait_for(lambda: daemon.runs("p4"))
        assert not any(map(daemon.runs, names[:4]))


def test_a_run_has_low_priority_and_cannot_speak_for_the_daemon(world, daemon):
    two_policies(world)
    daemon.miss("a")
    with blocking(world, "a"):
        daemon.start("--execute")
        run = daemon.child("a")
        daemon.wait_for(lambda: has_lock_open(run))
        assert run.nice() >= 10
        assert run.ionice().ioclass == psutil.IOPRIO_CLASS_IDLE
        assert "NOTIFY_SOCKET" not in run.environ()
        assert psutil.Process(daemon.process.pid).nice() == os.nice(0)


def test_a_crashed_run_is_recorded_as_failed_and_the_next_one_works(world, daemon):
    two_policies(world)
    with blocking(world, "a"):
        daemon.start("--execute", "--policy", "a", clock=NEW_YEAR - DAY)
        daemon.set_clock(NEW_YEAR)
        daemon.child("a").kill()
        daemon.settle()
    history = read_history(str(world.state_dir), "a")
    assert [(run.exit_code, run.problem) for run in history.runs] == [(1, "the run was killed (Killed)")]
    assert history.last_success is None
    assert "last: a failed" in daemon.status
    daemon.jump(NEW_YEAR + 400 * DAY)
    assert world.names("a") == ["new"]
    assert read_history(str(world.state_dir), "a").last_success


def test_sigterm_ends_a_run_with_its_footer_and_the_rest_is_made_up(world, daemon):
    world.policy(YEARLY + "min_keep = 0")
    paths = {str(world.file(f"data/{number}", 9 * DAY, b"")) for number in range(20_000)}
    daemon.miss("p")
    daemon.start("--execute")
    run = daemon.child("p")
    while "DELETED" not in world.audit():
        assert run.is_running()
        time.sleep(0.002)
    run.suspend()
    daemon.process.terminate()
    daemon.wait_for(lambda: "STOPPING=1" in daemon.messages)
    daemon.wait_for_pings()
    run.resume()
    daemon.stop()
    deleted = targets(world.audit(), "DELETED")
    assert set(deleted) == paths - {str(world / "data" / name) for name in world.names()}
    assert world.audit().endswith(f"Done. deleted={len(deleted)} skipped={20_000 - len(deleted)} mode=--execute\n")

    daemon.start("--execute")
    daemon.settle()
    assert world.names() == []
    assert sorted(targets(world.audit(), "DELETED")) == sorted(paths)


def test_a_run_that_will_not_stop_is_killed(world, daemon):
    two_policies(world)
    daemon.miss("a")
    with blocking(world, "a"):
        daemon.start("--execute", patch=setting(seams.stop_patience_seconds, 0.1))
        run = daemon.child("a")
        daemon.wait_for(lambda: has_lock_open(run))
        run.suspend()
        daemon.stop()
    assert "a: the run did not stop in time" in daemon.output
    assert world.names("a") == ["new", "old"]


def test_a_dead_scheduler_silences_the_watchdog_and_ends_the_daemon(world, daemon):
    two_policies(world)
    patch = """
    seams.most_unanswered_probes.set(20)
    seams.next_start.before(lambda *_: os.path.exists("break") and 1 / 0)
    """
    daemon.start(clock=NEW_YEAR - DAY, patch=patch)
    daemon.wait_for_pings()
    world.file("break")
    daemon.set_clock(NEW_YEAR)
    daemon.wait_for(lambda: "ZeroDivisionError" in daemon.output)
    pings = daemon.messages.count("WATCHDOG=1")
    assert daemon.process.wait(60) == 1
    assert daemon.messages.count("WATCHDOG=1") <= pings + 1
    assert "the scheduler has stopped answering" in daemon.output


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"version": 1, "since": {"a": "x"}}', b'{"version": 1, "since": {"a": NaN}}']
)
def test_damaged_state_is_set_aside_and_blocks_no_run(world, daemon, content):
    two_policies(world)
    world.file("state/daemon.json", content=content)
    world.file("state/history-a.json", content=content)
    daemon.start("--execute", "--policy", "a", clock=NEW_YEAR - DAY)
    daemon.jump(NEW_YEAR)
    assert world.names("a") == ["new"]
    assert daemon.output.count("set aside as .damaged") == 2
    assert (world / "state/daemon.json.damaged").read_bytes() == content


def test_it_exits_when_an_upgrade_takes_its_version_away(world, daemon):
    two_policies(world)
    module = world.file("old-version/task.py")
    daemon.start(patch=setting(seams.task_file, str(module)))
    daemon.settle()
    module.unlink()
    assert daemon.process.wait(30) == 1 and "no longer installed" in daemon.output


def test_an_invalid_config_at_start_is_exit_2(world):
    world.policy('max_age = "7"')
    assert "max_age" in world.run("daemon", "--execute", code=2).err
    assert "neither --json nor --now" in world.run("daemon", "--json", code=2).err


def test_it_runs_when_systemd_is_not_listening(world, daemon):
    two_policies(world)
    daemon.miss("a")
    with open(world / "out", "wb") as out:
        env = {"NOTIFY_SOCKET": str(world / "nobody-there")}
        daemon.process = world.start("daemon", "--execute", env=env, stdout=out, stderr=out)
    daemon.wait_for(lambda: daemon.runs("a"))
    daemon.stop()
    assert world.names("a") == ["new"]


def test_a_daemon_for_one_policy_does_not_forget_what_another_is_owed(world, daemon):
    two_policies(world)
    for name in "ab":
        daemon.start("--policy", name)
        daemon.stop()
    daemon.start("--policy", "a", clock=NEW_YEAR + DAY)
    daemon.settle()
    assert len(daemon.runs("a")) == 1


def test_status_and_check_see_a_daemon_that_was_started_by_hand(world, daemon):
    def seen():
        return [[each["pid"] for each in world.run(view, "--json").json()["daemons"]] for view in ("status", "check")]

    world.policy(YEARLY)
    for _ in range(2):
        daemon.start("--execute")
        assert seen() == [[daemon.process.pid]] * 2
        for out in (world.run("status").out, world.run("check").out):
            assert "Running: daemon (pid" in out and "Not armed" not in out and "nothing runs" not in out
        daemon.process.kill()
        daemon.process.wait()
        assert seen() == [[], []]
    assert len(list(world.state_dir.glob("running-daemon-*"))) == 1
