"""Each guard holds something that goes, or is reported differently, once the guard is patched out."""

import os

import pytest

from tests.support import seams
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import switching_off, without_guard
from tests.support.users import NOBODY
from tests.support.world import DAY

OLD = 30 * DAY
VERIFIER_OFF = switching_off(seams.verifier)
RULES = 'max_age = "7d"\nmin_keep = 0\n'


def current(world, mounts):
    world.policy(RULES + 'current = "@/live"')
    world.link("live", "data/held")


def own_files(world, mounts):
    world.policy(RULES, settings='metrics_file = "@/data/held/app.bin"')


def other_policy(world, mounts):
    world.policy(RULES + '[policy.other]\nroot = "@/data/held/lib"\nmax_age = "99d"')


def tier(world, mounts):
    world.policy(RULES + '[areas]\nevidence_keep = "@/data/held/lib"')


def mount(world, mounts):
    world.policy(RULES)
    mounts.bind(world.file("outside", OLD), "data/held/app.bin")


def marker(world, mounts):
    world.policy(RULES)
    world.file("data/held/lib/.sweeper-keep")
    world.age("data/held", OLD)


def in_use(world, mounts):
    world.policy(RULES)
    world.hold("file = open('data/held/lib/core.so')", cwd=world.path)


def excluded(world, mounts):
    world.policy(RULES + 'exclude = "held/lib/**"')


def unreadable(world, mounts):
    world.policy(RULES)
    world.give_to(NOBODY)
    (world / "data/held/lib").chmod(0)
    return {"user": NOBODY}


def changed(world, mounts):
    world.policy(RULES)
    return {"patch": between_plan_and_removal("open('data/held/lib/core.so', 'a').write('more')")}


ITEM_GUARDS = [
    ("current", current),
    ("self", own_files),
    ("policy", other_policy),
    ("tier", tier),
    pytest.param("mount", mount, marks=pytest.mark.root),
    ("active", marker),
    ("in-use", in_use),
    ("excluded", excluded),
    ("unreadable", unreadable),
    ("changed", changed),
]


@pytest.mark.parametrize("patched_out", [False, True])
@pytest.mark.parametrize(("label", "arrange"), ITEM_GUARDS)
def test_item_guard(world, mounts, label, arrange, patched_out):
    world.tree("data/held", OLD)
    world.tree("data/free", OLD)
    options = arrange(world, mounts) or {}
    if patched_out:
        off = without_guard(label)
        options["patch"] = off + VERIFIER_OFF + options.get("patch", "")
    ran = world.run("--execute", "-p", "p", code=None, **options)
    assert not (world / "data/free").exists()
    if patched_out:
        assert "held" in ran.names("DELETED") + ran.names("FAILED")
    else:
        assert (ran.code, ran.names(f"SKIPPED ({label}")) == (0, ["held"])
        assert world.names() == ["held"]
        assert world.names("data/held") == ["app.bin", "lib"]


@pytest.mark.parametrize("patched_out", [False, True])
def test_prefix_notices_that_the_scanned_directory_was_replaced(world, patched_out):
    world.policy(RULES + 'match = "*/*"')
    world.file("data/sub/old", OLD)
    swap = "os.rename('data/sub', 'away'); os.mkdir('data/sub'); os.link('away/old', 'data/sub/old')"
    off = without_guard("prefix")
    ran = world.run("--execute", patch=off * patched_out + between_plan_and_removal(swap))
    assert ran.names("SKIPPED (prefix") == ([] if patched_out else ["old"])
    assert world.files() == ([] if patched_out else ["sub/old"])


def test_prefix_refuses_a_planned_name_that_leaves_the_root(world):
    world.policy(RULES)
    os.link(world.file("data/old", OLD), world / "outside")
    forge = between_plan_and_removal("seams.forge_first_name(arguments[0], '../outside')")
    assert "SKIPPED (prefix: not beneath the root)" in world.run("--execute", patch=forge).out
    assert (world / "outside").exists()


POLICY_GUARDS = [
    ("root", seams.root_check, RULES + 'require_file = ".mounted"', {}),
    ("min-keep", seams.min_keep_check, 'max_age = "7d"\nmin_keep = 2', {}),
    ("max-delete", seams.max_delete_check, RULES + 'max_delete = "50%"', {}),
    ("current", seams.current_check, RULES + 'current = "@/dangling"', {}),
    ("tier", seams.tier_check, RULES + '[areas]\nruntime_state = "@/data"', {}),
    pytest.param(
        "in-use",
        seams.visibility_check,
        RULES + "require_in_use_check = true",
        {"user": NOBODY},
        marks=pytest.mark.root,
    ),
]


@pytest.mark.parametrize(("label", "check", "keys", "options"), POLICY_GUARDS)
def test_policy_guard(world, label, check, keys, options):
    world.policy(keys)
    for name, age in (("a", OLD), ("b", OLD), ("c", 0)):
        world.tree(f"data/{name}", age)
    world.link("dangling", "nowhere")
    if options:
        world.give_to(NOBODY)
    ran = world.sweep(code=3, **options)
    assert f"[p] ABORT ({label}): " in ran.out
    assert ran.footer.startswith("Done. deleted=0 ")
    assert world.names() == ["a", "b", "c"]

    off = switching_off(check)
    assert "ABORT" not in world.run("--execute", patch=off + VERIFIER_OFF, **options).out
