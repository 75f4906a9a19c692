"""`sweeper explain`: why did this go, and when will that?"""

import gzip
import re
from datetime import datetime

import pytest

from sweeper._text import utc_stamp
from tests.support.world import DAY, HOUR


@pytest.fixture
def builds(world):
    """One a day; 7 to 9 are expired."""
    for number in range(10):
        world.tree(f"data/build-{number}", number * DAY + HOUR)
    world.policy('max_age = "7d"\nschedule = "15 3 * * *"\nexclude = "pinned"')
    return world


def explain(world, path, *arguments, **options):
    return world.run("explain", path, "--json", *arguments, **options).json()


def test_until_is_the_second_at_which_a_run_would_first_take_it(builds):
    builds.policy('max_age = "7d"\nmin_keep = 1')  # or four days without a build would raise a doubt
    answer = explain(builds, "data/build-3/lib/core.so")["policies"]["p"]
    assert (answer["verdict"], answer["rule"], answer["item"]) == ("stays", "max_age", str(builds / "data/build-3"))
    until = datetime.fromisoformat(answer["until"]).timestamp()
    for offset, goes in ((-1, False), (1, True)):
        assert ("build-3" in builds.run("--now", utc_stamp(until + offset)).names("DRY-RUN")) is goes


def test_why_it_would_go_and_by_which_run(builds):
    out = builds.run("explain", "data/build-8/").out
    assert out.startswith(f"{builds / 'data/build-8'}: would go\n")
    assert "8 days old" in out and "older than 7 days" in out and "T03:15:00Z" in out


def test_a_floor_outlasts_the_age_rule(builds):
    assert "After that it stays too: the newest (min_keep)" in builds.run("explain", "data/build-0").out


def test_a_count_rule_holds_until_enough_have_arrived(builds):
    builds.policy("keep_last = 5")
    assert "due after 3 more arrivals: at the present rate" in builds.run("explain", "data/build-2").out
    for number in range(3):
        assert explain(builds, "data/build-2")["verdict"] == "stays"
        builds.tree(f"data/build-{10 + number}")
    assert explain(builds, "data/build-2")["verdict"] == "would go"


def test_a_limit_that_comes_first_is_told(builds):
    builds.policy('max_age = "90d"\nmax_count = 11')
    assert "A limit takes it sooner, after 2 more arrivals" in builds.run("explain", "data/build-9").out
    builds.policy('max_age = "12d"\nmax_count = 99')
    assert "sooner" not in builds.run("explain", "data/build-9").out


def test_guards_are_named(builds):
    builds.policy('max_age = "7d"\ncurrent = "@/current"')
    builds.link("current", builds / "data/build-9")
    holder = builds.hold(f"held = open({str(builds / 'data/build-8/app.bin')!r})")
    assert explain(builds, "current")["policies"]["p"]["guard"] == "current"
    assert f"the in-use guard (pid {holder.pid} " in builds.run("explain", "data/build-8").out
    builds.policy('max_age = "7d"\nmin_keep = 9')
    assert explain(builds, "data/build-7")["policies"]["p"]["guard"] == "min-keep"


def test_a_link_that_is_an_item_does_not_share_its_targets_fate(builds):
    builds.link("data/link", "build-9")
    assert explain(builds, "data/link")["verdict"] == "stays"
    builds.tree("elsewhere")
    builds.link("data/old-link", builds / "elsewhere", 30 * DAY)
    assert explain(builds, "data/old-link")["verdict"] == "would go"
    assert explain(builds, "data/old-link/app.bin")["verdict"] == "not covered"


def test_one_policy_that_would_delete_it_decides(builds):
    wide, narrow = 'root = "@/data"\nmax_age = "30d"', 'root = "@/data"\nmatch = "build-*"\nmax_age = "2d"'
    builds.config(f"[policy.wide]\n{wide}\n[policy.narrow]\n{narrow}")
    document = explain(builds, "data/build-5")
    assert [document["verdict"], *(each["verdict"] for each in document["policies"].values())] == [
        "would go",
        "stays",
        "would go",
    ]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("data/pinned/x", "it is excluded"),
        ("data/.hidden", "dot-name"),
        ("data-2/x", "No policy covers it"),
    ],
)
def test_what_is_not_selected_gets_a_plain_answer(builds, path, words):
    builds.file(path, 30 * DAY)
    assert words in builds.run("explain", path).out


def test_a_deletion_is_found_from_inside_and_in_rotated_and_compressed_logs(builds):
    builds.run("--execute")
    [stamp] = re.findall(r"(\S+) \[p\] DELETED: .*build-8\n", builds.audit())
    builds.file("log/audit.log.2.gz", DAY, gzip.compress(builds.audit_log.read_bytes()))
    builds.audit_log.unlink()
    builds.age("data/build-2", 30 * DAY)
    builds.run("--execute")
    builds.audit_log.rename(builds / "log/audit.log.1")
    builds.config("")
    assert f"It was deleted at {stamp} by policy p." in builds.run("explain", "data/build-8", env={"TZ": "XYZ-9"}).out
    out = builds.run("explain", "data/build-8/lib/core.so").out
    assert f"above it, {builds / 'data/build-8'}, was deleted at {stamp} by policy p," in out
    assert explain(builds, "data/build-2")["verdict"] == "deleted"
    assert "records no deletion" in builds.run("explain", "data/build-80", code=1).out


def test_a_strange_name_is_found_raw_or_as_the_log_spells_it(builds):
    builds.file("data/a\nb): \udcd6", 30 * DAY)
    builds.run("--execute")
    for spelling in ("data/a\nb): \udcd6", r"data/a\nb): \xd6"):
        assert explain(builds, spelling)["verdict"] == "deleted"


def test_a_name_cannot_forge_the_deletion_of_another(builds):
    builds.policy('max_age = "7d"\nmatch = "**/*"\ntype = "file"')
    builds.file(f"data/x: {builds / 'data/victim'}", 30 * DAY)
    assert "victim" in builds.run("--execute").names("DELETED")
    assert explain(builds, "data/victim", code=1)["verdict"] == "unknown"


def test_a_missing_or_damaged_log_is_named(builds):
    assert "There is no audit log" in builds.run("explain", "data/gone", code=1).out
    builds.run("--execute")
    builds.file("log/audit.log.1.gz", DAY, gzip.compress(b"x" * 999)[:20])
    out = builds.run("explain", "data/gone", code=1).out
    assert "audit.log.1.gz cannot be read" in out and "records no deletion" not in out
    assert explain(builds, "data/build-8")["verdict"] == "deleted"
    builds.policy('max_age = "7d"', 'audit_log = "-"')
    assert "no log to search" in builds.run("explain", "data/build-8", code=1).out


def test_an_empty_path_is_a_usage_error(builds):
    assert "empty" in builds.run("explain", "", code=2).err
