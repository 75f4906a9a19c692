"""`sweeper log` shows what went, by run, and under which rules."""

import gzip
import lzma
import os
import tracemalloc

import pytest

from sweeper.commands.log.runs import parts_of
from sweeper.config.load import load_config
from sweeper.records.provenance import rule_words
from tests.support import seams
from tests.support.databases import Db
from tests.support.patches import before, setting
from tests.support.six_builds import six_builds
from tests.support.world import DAY, REPO

SMALL_BUFFER = setting(seams.log_most_waiting, 2)


def lines(day, policy, *texts):
    return "".join(f"2026-05-{day:02}T03:00:00Z [{policy}] {text}\n" for text in texts)


def header(day, policy):
    return lines(day, policy, f"2026-05-{day:02}T03:00:00Z mode=--execute", "total=9 candidates=1 would_remain=8")


def footer(day, policy):
    return lines(day, policy, "freed_bytes=0 failed=0 elapsed=0.01s", "Done. deleted=1 skipped=0 mode=--execute")


def run(day, policy, *texts):
    return header(day, policy) + lines(day, policy, *texts) + footer(day, policy)


def write_log(world, text):
    world.policy('max_age = "7d"')
    world.file("log/audit.log", content=os.fsencode(text))


def shown(world, *options, **keys):
    runs = world.run("log", "--json", *options, **keys).json()["runs"]
    return [(each["policy"], [entry["path"] for entry in each["entries"]]) for each in runs]


def test_an_approval_is_an_entry_of_its_own(world):
    six_builds(world)
    world.policy('max_age = "100d"\non_change = "confirm"')
    world.run("--execute")
    world.policy('max_age = "7d"\non_change = "confirm"')
    world.run("approve", "p", "--yes")
    title, line = world.run("log").out.splitlines()
    assert title.startswith("Policy p, approval of 2")
    assert line.endswith('max_age: "100d" -> "7d"')
    (approval,) = world.run("log", "--json").json()["runs"]
    assert (approval["finished"], approval["entries"][0]["message"]) == (True, 'max_age: "100d" -> "7d"')


def test_an_approval_between_the_lines_of_a_run_is_no_part_of_it(world):
    write_log(world, run(1, "p", "DELETED: /a", 'APPROVED (by bob): root: "/x/a" -> "/y/a"', "DELETED: /b"))
    assert shown(world) == [("p", [None]), ("p", ["/a", "/b"])]
    assert shown(world, "--path", "*") == [("p", ["/a", "/b"])]


def test_each_run_has_the_rules_that_it_ran_under(world):
    six_builds(world)
    for age in ("35d", "35d", "10d", "36h"):
        world.policy(f'max_age = "{age}"')
        world.run("--execute")
    world.policy("keep_last = 1")
    runs = world.run("log", "--json").json()["runs"]
    found = [(each["rules"]["max_age"], sorted(e["path"][-2:] for e in each["entries"])) for each in runs]
    assert found == [("35d", ["b1"]), ("10d", ["b2", "b3"]), ("36h", ["b4", "b5"])]
    text = world.run("log", "--since", "1h", "--path", "data/b2/logs/x.log").out
    assert f"Rules: max_age = 10d, root = {world / 'data'}" in text
    assert (text.count("DELETED"), "In all: deleted 2" in text) == (1, True)


def test_a_run_that_recorded_no_rules_does_not_borrow_those_of_another(world):
    write_log(world, run(5, "p", "DELETED: /a").replace("2026", "2020"))
    six_builds(world)
    world.run("--execute")
    assert [each["rules"] is None for each in world.run("log", "--json").json()["runs"]] == [True, False]
    assert "Rules: not recorded" in world.run("log").out


def test_text_in_sql_is_not_recorded(world):
    Db(world).fill(1).policy(where="\"note != 'hunter''2' AND id > 0 -- hunter\"")
    world.run("--execute")
    assert "where = note != ? AND id > 0" in world.run("log").out
    assert "hunter" not in (world.state_dir / "past-rules-p.json").read_text() + world.audit()


def test_the_rules_of_the_shipped_examples_read_as_written():
    for path in (*(REPO / "etc/examples").iterdir(), REPO / "tests/compat/every_key.toml"):
        for policy in load_config(str(path), drop_ins=False).policies.values():
            words = rule_words(policy)
            assert not [each for each in words.values() if "object at" in each or "('" in each or "='" in each]
            assert {key for key, each in words.items() if each == "(not recorded)"} <= {"active"}


def test_runs_that_interleave_are_kept_apart(world):
    mixed = "".join(lines(5, policy, f"DELETED: /{policy}{n}") for n in range(3) for policy in "ab")
    write_log(world, header(5, "a") + header(5, "b") + mixed + footer(5, "b") + footer(5, "a"))
    expected = [("b", ["/b0", "/b1", "/b2"]), ("a", ["/a0", "/a1", "/a2"])]
    assert shown(world) == expected
    assert shown(world, "-p", "a") == expected[1:]
    parts = shown(world, patch=SMALL_BUFFER)
    assert [(name, [path for each, paths in parts if each == name for path in paths]) for name in "ba"] == expected
    assert "(continued)" in world.run("log", patch=SMALL_BUFFER).out


def test_recovered_lines_go_to_the_run_that_was_killed(world):
    world.policy('max_age = "7d"')
    six_builds(world)
    kill = before(seams.telling, "os._exit(9)")
    world.run("--execute", patch=kill, code=9)
    world.policy('max_age = "60h"')
    world.run("--execute")
    killed, later = world.run("log", "--json").json()["runs"]
    assert (killed["finished"], killed["rules"]["max_age"], later["finished"]) == (False, "7d", True)
    assert [{each["recovered"] for each in one["entries"]} for one in (killed, later)] == [{True}, {False}]
    assert "it was interrupted" in world.run("log").out


def test_lines_that_are_recovered_days_later_keep_their_own_run_and_day(world):
    warning = "WARNING: the run of 2026-05-05T03:00:00Z was interrupted; what follows (1 line) is inferred"
    write_log(world, header(5, "p") + run(6, "p") + lines(7, "p", warning, "DELETED: /a") + run(7, "p", "DELETED: /b"))
    (found,) = world.run("log", "--json", "--until", "2026-05-05").json()["runs"]
    assert (found["started"], found["entries"][0]["path"]) == ("2026-05-05T03:00:00Z", "/a")


def test_rotated_copies_are_read_in_order_whatever_their_mtimes(world):
    write_log(world, lines(7, "p", "DELETED: /d") + footer(7, "p"))
    world.file("log/audit.log.1", 9 * DAY, (header(7, "p") + lines(7, "p", "DELETED: /c")).encode())
    world.file("log/audit.log.2.gz", 2 * DAY, gzip.compress(run(6, "p", "DELETED: /b").encode()))
    world.file("log/audit.log.3.xz", DAY, lzma.compress(run(5, "p", "DELETED: /a").encode()))
    assert shown(world) == [("p", ["/a"]), ("p", ["/b"]), ("p", ["/c", "/d"])]
    assert shown(world, "--since", "6 May 2026", "--until", "2026-05-06") == [("p", ["/b"])]
    world.file("log/audit.log.4.gz", content=b"junk")
    ran = world.run("log", code=1)
    assert ("audit.log.4.gz cannot be read" in ran.err, ran.out.count("DELETED")) == (True, 4)


def test_unknown_verbs_are_shown_and_torn_or_foreign_lines_do_no_harm(world):
    text = run(5, "p", "TRASHED: /a", "MOVED (to x): /b", "SKIPPED (current): /c", "DELETED: /\x1b[2J\udcff")
    write_log(world, f"junk\n{text}" + lines(6, "p", "DELETED: /to\\ [torn line]", "DELETED: /torn")[:-1])
    assert shown(world) == [("p", ["/a", "/b", "/\\x1b[2J\\xff"])]
    assert "MOVED (to x): /b" in world.run("log").out


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("*.log", ["/srv/a/x.log", "/srv/a/.y.log"]),
        ("/srv/a", ["/srv/a/x.log", "/srv/a/.y.log"]),
        ("/srv/*/x.*", ["/srv/a/x.log"]),
        ("/srv/{ab,c}", ["/srv/ab", "/srv/c"]),
        ("/srv/ab/deep/file", ["/srv/ab"]),
        ("/srv/[1]", ["/srv/[1]"]),
        ("/srv/n\\nl", ["/srv/n\\nl"]),
        ("/srv/app.db", ["/srv/app.db#t/1"]),
        ("/srv/app.db#t/*", ["/srv/app.db#t/1"]),
        ("/elsewhere", []),
    ],
)
def test_path_selects_by_name_glob_or_directory(world, glob, found):
    gone = ("a/x.log", "a/.y.log", "ab", "[1]", "n\\nl", "app.db#t/1")
    write_log(world, run(5, "p", *(f"DELETED: /srv/{name}" for name in gone), "SKIPPED (current): /srv/c"))
    assert [path for _, paths in shown(world, "--path", glob) for path in paths] == found


def test_holds_are_listed(world):
    world.policy('max_age = "7d"')
    world.run("hold", "data", "--reason", "audit")
    assert "audit): " in world.run("log").out
    assert shown(world) == [("sweeper:holds", [str(world / "data")])]


def test_an_empty_answer_says_why(world):
    world.policy('max_age = "7d"')
    assert "There is no audit log" in world.run("log").out
    write_log(world, run(5, "p", "DELETED: /a"))
    assert "goes back to 2026-05-05T03:00:00Z. The config has no policy q." in world.run("log", "-p", "q").out
    assert "swap them" in world.run("log", "--since", "1h", "--until", "2h", code=2).err


@pytest.mark.slow
def test_memory_does_not_grow_with_the_log():
    def peak(count):
        log = (lines(5, f"p{number % 3}", f"DELETED: /{number}") for number in range(count))
        tracemalloc.start()
        try:
            assert sum(len(part.entries) for part in parts_of(log, (), lambda each: each.texts)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(120_000) < 1.5 * peak(40_000)
