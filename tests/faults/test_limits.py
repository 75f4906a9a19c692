"""Past a stated limit the refusal names it. Below it, cost grows in step with the input."""

import os

import pytest

from sweeper.config import limits as stated
from tests.faults import forked, limits
from tests.support.world import Ran, World

long_only = pytest.mark.long
_NOTE_THE_COST = """
    import os, re, resource, sys

    def leave(code, leave=sys.exit):
        own = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        peak = max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
        with open("cost", "w") as file:
            print(sum(os.times()[:4]), peak >> 10, file=file)
        leave(code)

    sys.exit = leave
"""
_UNCONFINED = """
    seams.confining.switch_off()
"""


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("build", "size", "code", "message"),
    [
        (limits.config_bytes, stated.CONFIG_BYTES + 100, 2, "limit of 4 MiB"),
        (limits.policies, stated.POLICIES + 1, 2, "limit of 2000 policies"),
        (limits.brace_expansions, 10**12, 2, "limit of 1000 alternatives"),
        (limits.workers, stated.WORKERS + 1, 2, "256"),
        (limits.glob_links, stated.GLOB_MATCHES + 1, 3, "limit of 50000 paths"),
        pytest.param(limits.glob_directories, stated.GLOB_DIRECTORIES, 3, "limit of 500000 dir", marks=long_only),
        (limits.tree_depth, stated.TREE_DEPTH + 1, 0, "limit of 4096 levels"),
        pytest.param(limits.search_depth, stated.TREE_DEPTH + 1, 0, "limit of 4096 levels", marks=long_only),
    ],
)
def test_input_past_a_limit_is_refused_by_name(world, report, build, size, code, message):
    build(world, size)
    names = world.names()
    ran, seconds, _ = measured(world, "--execute", code=code)
    assert message in ran.out + ran.err
    assert world.names() == names and not ran.targets("DELETED")
    report(f"{seconds:.2f} s of CPU")


@pytest.mark.parametrize("source", ["/dev/zero", "sparse"])
def test_an_endless_config_is_not_read_to_its_end(world, source):
    os.truncate(world.file("sparse"), 1 << 40)
    assert "limit of 4 MiB" in forked.run(world, "--config", world / source, code=2).err


@long_only
@pytest.mark.timeout(600)
def test_a_tree_at_the_depth_limit_is_removed(world, report):
    limits.tree_depth(world, stated.TREE_DEPTH)
    ran, seconds, _ = measured(world, "--execute")
    assert ran.names("DELETED") == ["deep"] and not world.names()
    report(f"{seconds:.2f} s of CPU")


@long_only
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("build", "size"),
    [
        (limits.config_bytes, stated.CONFIG_BYTES - 1000),
        (limits.policies, stated.POLICIES),
        (limits.brace_expansions, stated.BRACE_EXPANSIONS),
        (limits.glob_matches, stated.GLOB_MATCHES),
        (limits.glob_directories, stated.GLOB_DIRECTORIES - 1000),
        (limits.tree_depth, stated.TREE_DEPTH),
        (limits.search_depth, stated.TREE_DEPTH),
    ],
)
def test_cost_grows_linearly_up_to_a_limit(world, report, build, size):
    """Four times the input costs four times as much if growth is linear, and sixteen times if it is quadratic."""
    # Landlock walks up to the root for every removal, so the kernel's share does grow with the square of the depth.
    costs, patch = [], _UNCONFINED if build is limits.tree_depth else ""
    for share in (size // 4, size):
        (world / str(share)).mkdir()
        build(part := World(world / str(share)), share)
        costs.append(measured(part, "--execute", "--quiet", patch=patch)[1:])
    report("a quarter, then all: " + "; ".join(f"{seconds:.2f} s of CPU, {peak} MiB" for seconds, peak in costs))
    assert all(whole < 8 * quarter for quarter, whole in zip(*costs, strict=True))


def measured(world, *arguments, code=0, patch=""):
    """Of a process of its own: the CPU seconds with those of its workers, and the peak memory of the largest."""
    with open(world / "out", "w+") as out, open(world / "err", "w+") as err:
        process = world.start(*arguments, patch=_NOTE_THE_COST + patch, fresh=True, stdout=out, stderr=err)
        ran = Ran(process.wait(), (world / "out").read_text(), (world / "err").read_text())
    assert ran.code == code and "Traceback" not in ran.err, ran
    seconds, peak = (world / "cost").read_text().split()
    return ran, float(seconds), int(peak)
