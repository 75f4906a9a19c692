"""A runtime cache with retention tiers, with the shipped example."""

import pytest

from tests.support.world import DAY, REPO

CACHE = "etc/.runtime-cache"
# The example has require_in_use_check. A PID namespace that passes for the host's has no process that could hide.
ALONE = {
    "wrapper": ("unshare", "--pid", "--fork", "--mount-proc"),
    "patch": "seams.in_first_pid_namespace.set(lambda: True)",
}


@pytest.fixture
def cache(world):
    text = (REPO / "etc/examples/runtime-cache.toml").read_text()
    world.config(text.replace("[settings]", ""))
    world.env["XDG_CACHE_HOME"] = str(world / "xdg")
    for name in (
        "reports/q1",
        "automation/pytest-1",
        "automation/state",
        "container-runs/a/old",
        "container-gates/old",
    ):
        world.tree(f"{CACHE}/{name}")
    world.tree(f"{CACHE}/temp/old")
    world.age(CACHE, 9 * DAY)
    world.tree(f"{CACHE}/container-runs/a/new")
    world.tree("node_modules/left-pad", 9 * DAY)
    return world / CACHE


def test_an_ad_hoc_run_cannot_clean_a_protected_tier(world, cache):
    ran = world.run("-c", world.config_file, "--root", cache / "reports", "--max-age", "72h", "--execute", code=3)
    assert "ABORT (tier): " in ran.out
    assert world.names(f"{CACHE}/reports") == ["q1"]


def test_an_ad_hoc_run_cannot_leave_the_boundary(world, cache):
    ran = world.run("--root", "../node_modules", "--max-age", "72h", "--execute", cwd=world / "etc", code=3)
    assert "ABORT (root): " in ran.out and "outside the boundary" in ran.out
    assert world.names("node_modules") == ["left-pad"]


def test_a_policy_on_the_cache_itself_skips_the_protected_children(world, cache):
    ran = world.sweep("--root", cache, "--max-age", "72h")
    assert ran.names("SKIPPED (tier") == ["automation", "reports"]
    assert world.names(CACHE) == ["automation", "container-runs", "reports"]


@pytest.mark.root
def test_scope_all_leaves_out_the_policy_with_allow_tier(world, cache):
    ran = world.sweep("--scope", "all", **ALONE)
    assert "[pytest-leftovers]" not in ran.out
    assert world.names(f"{CACHE}/container-runs/a") == ["new"]
    assert world.names(f"{CACHE}/container-gates") == []
    assert world.names(f"{CACHE}/automation") == ["pytest-1", "state"]


def test_allow_tier_cleans_just_what_it_matches(world, cache):
    world.sweep("--scope", "automation")
    assert world.names(f"{CACHE}/automation") == ["state"]
    assert world.names(f"{CACHE}/container-gates") == ["old"]


def test_dead_links_go_except_in_protected_areas(world, cache):
    for name, target in (("temp/dead", "nowhere"), ("temp/alive", "old"), ("reports/dead", "nowhere")):
        world.link(f"{CACHE}/{name}", target, DAY)
    world.sweep("-p", "dead-links")
    assert world.names(f"{CACHE}/temp") == ["alive", "old"]
    assert world.names(f"{CACHE}/reports") == ["dead", "q1"]


@pytest.mark.root
def test_idle_install_sandboxes_go_and_a_busy_one_stays(world, cache):
    world.tree(f"{CACHE}/pnpm-install-safe.idle", DAY)
    busy = world.tree(f"{CACHE}/pnpm-install-safe.busy", DAY)
    world.sweep("-p", "install-sandboxes", cwd=busy, **ALONE)
    assert [name for name in world.names(CACHE) if "pnpm" in name] == ["pnpm-install-safe.busy"]


def test_the_most_specific_area_decides(world):
    areas = '[areas]\nevidence_keep = "@/data"\nscratch = "@/data/tmp"\nexternal = "@/data/tmp/pip"\n'
    world.config(f'{areas}[policy.p]\nroot = "@/data/tmp"\nmax_age = "1d"\nmin_keep = 0\nallow_tier = "runtime_state"')
    for name in ("report", "tmp/junk", "tmp/pip"):
        world.tree(f"data/{name}", 9 * DAY)
    assert world.sweep().names("SKIPPED (tier: external)") == ["pip"]
    assert (world.names(), world.names("data/tmp")) == (["report", "tmp"], ["pip"])
