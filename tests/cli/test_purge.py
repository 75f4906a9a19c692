"""`sweeper purge`: nothing goes that a person has not seen and agreed to."""

import signal
import subprocess

import pytest

from tests.support import seams
from tests.support.patches import before
from tests.support.world import DAY, targets

ALL = ["new", "old-1", "old-2"]


@pytest.fixture
def host(world):
    """Two ordinary policies and, last, one under review. Each has two expired files and a young one."""
    for root in ("a", "b", "r"):
        for name, age in (("new", 0), ("old-1", 10 * DAY), ("old-2", 9 * DAY)):
            world.file(f"{root}/{name}", age)
    world.config("".join(f'[policy.{n}]\nroot = "@/{n}"\nmax_age = "7d"\n' for n in "abr") + "review = true\n")
    return world


def left(world):
    return [world.names(root) for root in "abr"]


def asked(world, *arguments):
    """A purge that is waiting at its first question."""
    process = world.start("purge", "--execute", *arguments, stdin=subprocess.PIPE, bufsize=0)
    seen = b""
    while not seen.endswith(b"[y/N] "):
        byte = process.stderr.read(1)
        assert byte, seen
        seen += byte
    return process


def test_the_default_is_a_preview_that_changes_nothing(host):
    before = host.snapshot()
    ran = host.run("purge", answer="y\ny\n")
    assert "Dry-Run" in ran.out
    assert f"{host / 'a/old-1'}\n" in ran.out
    assert str(host / "a/new") not in ran.out
    assert str(host / "r/old-1") not in ran.out
    assert "need review (add --all): r" in ran.out
    assert str(host / "r/old-1") in host.run("purge", "--all").out
    assert host.snapshot() == before


def test_each_policy_has_its_own_answer(host):
    ran = host.run("purge", "--execute", answer="n\nYes\n", code=1)
    assert left(host) == [ALL, ["new"], ALL]
    assert targets(host.audit(), "DELETED") == [str(host / "b/old-1"), str(host / "b/old-2")]
    summary = [line.split() for line in ran.out.partition("Cleanup Complete")[2].splitlines()]
    assert ["a", "0", "2", "0", "0", "B", "declined"] in summary
    assert ["b", "2", "0", "0"] in [row[:4] for row in summary]


@pytest.mark.parametrize("answer", [None, "", "\n\n", "n\nno\n", "yep\nsure\n", " " * 1024 + "y\n", "y" + " " * 2000])
def test_anything_but_yes_deletes_and_writes_nothing(host, answer):
    before = host.snapshot()
    ran = host.run("purge", "--execute", answer=answer, code=1)
    assert "nothing was deleted" in ran.out
    assert "Cleanup Complete" not in ran.out
    assert host.snapshot() == before


def test_closed_standard_input_is_no(host):
    host.run("purge", "--execute", wrapper=["sh", "-c", 'exec "$@" <&-', "sh"], code=1)
    assert left(host) == [ALL] * 3


def test_yes_alone_names_execute(host):
    assert "--execute" in host.run("purge", "--yes", code=2).err
    assert left(host) == [ALL] * 3


def test_yes_skips_the_questions_and_leaves_review_policies_out(host):
    ran = host.run("purge", "--execute", "--yes")
    assert "[y/N]" not in ran.err
    assert left(host) == [["new"], ["new"], ALL]


def test_yes_never_answers_for_a_review_policy(host):
    host.run("purge", "--execute", "--yes", "--all", code=1)
    assert left(host) == [["new"], ["new"], ALL]
    host.run("purge", "--execute", "--yes", "--all", answer="y\n")
    assert left(host) == [["new"]] * 3


def test_naming_a_review_policy_does_not_stand_in_for_all(host):
    assert "add --all" in host.run("purge", "--execute", "-p", "r", answer="y\n").out
    assert left(host) == [ALL] * 3


def test_only_what_was_shown_and_is_still_due_goes(host):
    process = asked(host, "-p", "a")
    host.file("a/unseen", 30 * DAY)
    host.age("a/old-2", 0)
    ran = host.finish(process, b"y\n")
    assert host.names("a") == ["new", "old-2", "unseen"]
    assert ran.names("SKIPPED (review") == ["unseen"]


def test_no_lock_is_held_while_the_question_waits(host):
    process = asked(host, "-p", "a")
    assert host.run("--execute", "-p", "a").names("DELETED") == ["old-1", "old-2"]
    ran = host.finish(process, b"y\n")
    assert (ran.code, ran.names("DELETED")) == (0, [])


def test_an_interrupt_at_a_later_question_cancels_earlier_answers(host):
    process = asked(host)
    process.stdin.write(b"y\n")
    assert process.stderr.readline() == b"yes\n"
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1
    assert left(host) == [ALL] * 3


def test_json_is_one_document_and_the_plan_is_still_shown(host):
    ran = host.run("purge", "--execute", "--json", answer="y\nn\n", code=1)
    document = ran.json()
    assert (document["schema"], document["exit_code"]) == (1, 1)
    assert {name: (p["deleted"], p["declined"]) for name, p in document["policies"].items()} == {
        "a": (2, False),
        "b": (0, True),
    }
    assert document["policies"]["a"].keys() == document["policies"]["b"].keys()
    assert str(host / "a/old-1") in ran.err
    assert left(host) == [["new"], ALL, ALL]


def test_quiet_still_shows_what_it_asks_about(host):
    assert str(host / "a/old-1") in host.run("purge", "--execute", "--quiet", answer="n\n", code=1).out


def test_an_abort_does_not_stop_the_other_policies(host):
    (host / "a").rename(host / "moved")
    ran = host.run("purge", "--execute", answer="y\n", code=3)
    assert "ABORT (root)" in ran.out
    assert "ABORT (root)" in host.audit()
    assert (host.names("moved"), host.names("b")) == (ALL, ["new"])


def test_now_is_refused_before_any_question(host):
    ran = host.run("purge", "--execute", "--now", "2040-01-01", answer="y\ny\n", code=2)
    assert "[y/N]" not in ran.err
    assert left(host) == [ALL] * 3


@pytest.mark.root
def test_a_config_that_others_can_write_is_refused_before_any_question(host):
    host.config_file.chmod(0o666)
    assert "[y/N]" not in host.run("purge", "--execute", answer="y\ny\n", code=2).err
    assert left(host) == [ALL] * 3


@pytest.fixture
def too_many(world):
    world.policy('max_age = "7d"\nmin_keep = 0\nmax_delete = 2')
    for days in (11, 12, 13, 14):
        world.file(f"data/{days}", days * DAY)
    world.run("--execute", code=3)
    return world


def test_a_purge_under_max_delete_aborts_and_leaves_the_alert(too_many):
    out = too_many.run("purge", "--execute", "--yes", code=3).out
    assert "Cleanup Aborted" in out
    assert too_many.audit().count("ABORT (max-delete)") == 2
    assert too_many.names() == ["11", "12", "13", "14"]
    assert "max-delete" in too_many.run("status", "--check", "--quiet", code=1).out


def test_an_abort_that_the_purge_showed_counts_even_if_its_cause_has_gone_since(too_many):
    patch = before(seams.confirming_purge, "os.utime('data/11'); os.utime('data/12')")
    too_many.run("purge", "--execute", "--yes", patch=patch, code=3)
    assert too_many.names() == ["11", "12", "13", "14"]
    too_many.run("status", "--check", code=1)


def test_scan_lists_what_an_abort_holds_back(too_many):
    out = too_many.run("scan", code=3).out
    assert "held back by an abort: 4 items" in out
    assert [line[-2:] for line in out.splitlines() if "older than 7 days" in line] == ["14", "13", "12", "11"]
    items = too_many.run("scan", "--json", code=3).json()["policies"]["p"]["items"]
    assert [(item["action"], item["guard"]) for item in items] == [("skip", "max-delete")] * 4
