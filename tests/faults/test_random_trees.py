"""Properties of the real command over random trees, names and policies."""

import json
import os
import shutil
from collections import Counter

import hypothesis
import pytest
from hypothesis import strategies as st

from sweeper._text import escape, unescape
from tests.faults import forked
from tests.faults.estate import logged, state_of
from tests.faults.scale import SEED, scaled
from tests.support.world import DAY

_PIECES = [
    b"\n",
    b"\r",
    b"\\",
    b"\\n",
    b"\\x41",
    b"\x1b[2J",
    b"\xff",
    b"\xc3",
    b"): ",
    b"] ",
    b"{0}",
    b"%s",
    b"*",
    b" ",
]
_PIECES += [b".", b"-", b"a", b".log", b"keep", *(each.encode() for each in ("é", "\u2028", "\u202e", "\x85"))]
NAMES = (
    st.lists(st.sampled_from(_PIECES) | st.binary(min_size=1, max_size=3), min_size=1, max_size=5)
    .map(lambda pieces: b"".join(pieces).replace(b"/", b"_").replace(b"\0", b"_"))
    .filter(lambda name: name not in (b".", b".."))
    .map(os.fsdecode)
)
AGES = st.sampled_from([30, 20, 10, 30, 20, 10, 1])
LEAVES = st.tuples(st.sampled_from(["file", "file", "link", "dangling", "hard", "fifo"]), AGES)
NODES = st.recursive(LEAVES, lambda inner: st.tuples(st.dictionaries(NAMES, inner, max_size=4), AGES), max_leaves=8)
POLICIES = st.tuples(
    st.sampled_from(["", 'match = ["*", ".*"]', 'match = "*/*"', 'match = "**"\ntype = "file"', 'type = "dir"']),
    st.sampled_from(["", 'exclude = "**/*keep*"']),
    st.sampled_from(["", "prune_empty_dirs = true"]),
    st.sampled_from(["min_keep = 0", "", "keep_last = 2"]),
).map("\n".join)


def grow(world, path, node):
    kind, days = node
    if isinstance(kind, dict):
        os.mkdir(path)
        for name, child in kind.items():
            grow(world, f"{path}/{name}", child)
    elif kind in ("link", "dangling"):
        os.symlink(world / ("outside" if kind == "link" else "nowhere"), path)
    elif kind == "hard":
        return os.link(world / "outside/app.bin", path)
    elif kind == "fifo":
        os.mkfifo(path)
    else:
        with open(path, "w") as file:
            file.write("x")
    return os.utime(path, (world.now - days * DAY,) * 2, follow_symlinks=False)


@pytest.mark.timeout(0)  # each run has its own
def test_the_dry_run_is_the_real_run_and_survivors_are_unchanged(world, report):
    world.tree("outside", 30 * DAY)
    root, outside, seen = str(world / "data"), state_of(world / "outside"), Counter()

    @hypothesis.seed(SEED)
    @hypothesis.settings(max_examples=scaled(40, 500), derandomize=False, phases=[hypothesis.Phase.generate])
    @hypothesis.given(st.dictionaries(NAMES, NODES, min_size=3, max_size=8), POLICIES)
    def check(tree, keys):
        for name in ("data", "log"):
            shutil.rmtree(world / name, ignore_errors=True)
        grow(world, root, (tree, 30))
        world.policy(f'max_age = "7d"\n{keys}')
        before = state_of(root)
        plan = json.loads(forked.run(world, "--json").out)["policies"]["p"]
        assert state_of(root) == before
        ran = forked.run(world, "--execute")
        assert all(line.startswith("[p] ") and line.isprintable() for line in ran.out.split("\n")[:-1])
        for head in ("DELETED", "PRUNED", "SKIPPED"):
            planned = Counter(unescape(item["path"]) for item in plan["items"] if item["action"] == head.lower())
            assert planned == Counter(ran.targets(head)) == logged(world, head)
            seen[head] += planned.total()
        assert f"freed_bytes={plan['freed_bytes']} " in ran.out
        _check_the_disk(world, before, state_of(root), [path[len(root) :] for path in logged(world)])
        assert state_of(world / "outside") == outside
        seen["trees"] += 1

    check()
    report(dict(seen))
    assert seen["DELETED"] > seen["trees"]


def _check_the_disk(world, before, after, deleted):
    pruned = {path[len(str(world / "data")) :] for path in logged(world, "PRUNED")}
    gone = {path for path in before if any(f"{path}/".startswith(f"{item}/") for item in deleted)}
    assert set(after) == set(before) - gone - pruned and set(deleted) <= gone
    assert all(before[path][3] < (world.now - 7 * DAY) * 1e9 for path in gone), "something young went"
    emptied = {os.path.dirname(path).rstrip("/") for path in (*deleted, *pruned)}
    for path, state in after.items():
        assert state[:2] == before[path][:2] if path in emptied else state == before[path]


@hypothesis.settings(max_examples=scaled(300, 5000))
@hypothesis.given(NAMES | st.binary().map(os.fsdecode))
def test_escaped_names_are_printable_and_round_trip(name):
    assert escape(name).isprintable() and unescape(escape(name)) == name
