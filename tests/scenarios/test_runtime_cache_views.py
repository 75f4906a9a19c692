"""What an operator sees of a runtime cache with tiers, with the shipped example."""

import pytest

from tests.support.terminal import as_seen, on_terminal
from tests.support.world import DAY, REPO

CACHE = "etc/.runtime-cache"
TIERS = {
    "external": "xdg/pip",
    "evidence_keep": f"{CACHE}/reports",
    "runtime_state": f"{CACHE}/automation",
    "disposable_generated": f"{CACHE}/container-gates",
    "scratch": f"{CACHE}/container-runs",
}


@pytest.fixture
def cache(world):
    text = (REPO / "etc/examples/runtime-cache.toml").read_text()
    world.config(text.replace("[settings]", ""))
    world.env["XDG_CACHE_HOME"] = str(world / "xdg")
    for number, path in enumerate(TIERS.values(), start=1):
        world.file(f"{path}/pytest-1/old", content=b"x" * 100_000 * number)
        world.age(path, 9 * DAY)
    return world


def allocated(path):
    return sum(each.lstat().st_blocks * 512 for each in (path, *path.rglob("*")))


def test_footprint_groups_by_tier_and_counts_a_policys_items_once(cache):
    document = cache.run("footprint", "--json").json()
    assert document["tiers"] == {tier: allocated(cache / path) for tier, path in TIERS.items()}
    assert document["total_bytes"] == sum(document["tiers"].values())
    assert document["policies"]["bridges"]["would_delete"] == 2
    assert document["drift"] == []
    lines = as_seen(on_terminal(cache, "footprint", columns=160).out)
    heading = next(number for number, line in enumerate(lines) if line.endswith("evidence_keep:"))
    assert lines[heading + 1].endswith("reports")


def test_forbidden_paths_are_a_finding_until_they_are_gone(cache):
    drift = [cache.tree("etc/services/api/.runtime-cache"), cache.tree("node_modules")]
    ran = cache.run("footprint")
    assert all(str(path) in ran.err for path in drift)
    [finding] = [each for each in cache.run("status", "--json").json()["findings"] if each["id"] == "forbidden-paths"]
    assert all(str(path) in finding["summary"] for path in drift)
    for number, path in enumerate(drift):
        path.rename(cache / f"moved-{number}")
    assert [each["id"] for each in cache.run("footprint", "--json").json()["findings"]] == ["footprint"]


def test_scope_all_leaves_the_protected_tier_out_of_scan_and_purge(cache):
    # The exit code is 3 on a host whose processes cannot all be inspected, for the install sandboxes.
    assert "pytest-leftovers" not in cache.run("scan", "--scope", "all", "--json", code=None).json()["policies"]
    assert cache.run("purge", "--scope", "all", "--execute", answer="y\n", code=None).code in (0, 3)
    assert {tier for tier, path in TIERS.items() if not cache.files(path)} == {"disposable_generated", "scratch"}


def test_explain_names_the_tier_that_holds_a_dead_link(cache):
    link = cache.link(f"{CACHE}/reports/dead", "nowhere", DAY)
    # Not every policy: one that requires the in-use check cannot look on a host with a process that hides.
    assert "the tier guard (evidence_keep) holds it" in cache.run("explain", link, "-p", "dead-links").out
