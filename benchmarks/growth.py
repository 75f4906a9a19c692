"""Each feature on a few items, on many, and on ten times as many. Its CPU time should grow no faster than the job."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import tools, trees
from benchmarks.bench import Row
from benchmarks.measure import cpu_time, timed

_FEW = 8
_TEXT = b"a line of some log\n" * 20
_AGE = 'max_age = "30d"\nmin_keep = 0\n'
_FILES = _AGE + 'match = "**/*.log"\ntype = "file"\n'
_TRASH = 'trash = "7d"\n'
_API = "import sweeper, sys; sys.exit(not sweeper.run(sweeper.load_config(sys.argv[1]), execute=True).ok)"
_GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org"]


def _day(number):
    return time.strftime("%Y%m%d%H", time.gmtime(1e9 + 3600 * number))


def _files(*patterns):
    """Returns a builder that makes each pattern's file for each number, all of them old."""

    def build(root, count):
        for pattern in patterns:
            paths = [pattern.format(n=n, day=_day(n), high=n // 50) for n in range(count)]
            trees.make_files(root, paths, trees.long_ago(), _TEXT)
        _backdate(root)

    return build


def _backdate(top, with_files=False):
    for directory, _, names in os.walk(top):
        for path in [directory, *(f"{directory}/{name}" for name in names if with_files)]:
            os.utime(path, (trees.long_ago(),) * 2)


def _chains(root, count):
    paths = [f"{_day(n)}-{'inc' if n % 7 else 'full'}.log" for n in range(count)]
    trees.make_files(root, paths, trees.long_ago(), _TEXT)


def _worktrees(root, count):
    home = os.path.dirname(root)
    commands = [["init", "-q", "--bare", "../remote"], ["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "First"]]
    commands += [["remote", "add", "origin", "../remote"], ["push", "-q", "origin", "HEAD"]]
    commands += [["worktree", "add", "-q", "-b", f"agents/{n}", f"{root}/{n}"] for n in range(count)]
    os.mkdir(f"{home}/clone")
    dated = {**os.environ, "GIT_COMMITTER_DATE": f"{int(trees.long_ago())} +0000"}
    for command in commands:
        subprocess.run([*_GIT, *command], cwd=f"{home}/clone", env=dated, check=True)
    _backdate(home, with_files=True)


class Case(NamedTuple):
    title: str
    build: Callable
    keys: str
    count: int
    steps: tuple = ("run",)
    root: str = ""
    """Below the tree."""


_FLAT, _HASHED = _files("f-{n}.log"), _files("{high}/{n}/f.log")
_TREES, _PAIRS = _files("job-{n}/a.log", "job-{n}/b/c.log"), _files("f-{n}.log", "f-{n}.log.sum")
_SETS = _files("{day}-a.log", "{day}-b.log")
_DATED = _AGE + 'name_format = "%Y%m%d%H-*"\n'
_BOTH_WAYS = ("trash", "restore", "release", "trash again", "expire")
_MOVE = 'action = "move"\nmove_to = "{}"\n'
CASES = (
    Case("Files in one directory", _FLAT, _FILES, 5000),
    Case("Files in one directory", _FLAT, _FILES, 5000, ("API",)),
    Case("Files in one directory", _FLAT, _FILES + _TRASH, 2000, _BOTH_WAYS),
    Case("A directory for each file", _HASHED, _FILES + _TRASH, 1000, _BOTH_WAYS),
    Case("A directory for each file, pruned", _HASHED, _FILES + "prune_empty_dirs = true\n", 1000),
    Case("A root for each file", _HASHED, _FILES, 200, root="/*/*"),
    Case("Small trees", _TREES, _AGE + _TRASH, 500, _BOTH_WAYS),
    Case("Files with companions", _PAIRS, _FILES + 'companions = ["{name}.sum"]\n', 1000),
    Case("Files with companions", _PAIRS, _FILES + 'companions = ["{name}.sum"]\n' + _TRASH, 500, _BOTH_WAYS),
    Case("Sets of two files", _SETS, _DATED + 'set_by = "stamp"\n' + _TRASH, 500, _BOTH_WAYS),
    Case("Chains of seven files", _chains, _DATED + 'chain_start = "*-full.log"\n', 1000),
    Case("Files in one directory", _FLAT, _FILES + 'action = "compress"\n', 500, ("compress",)),
    Case("A directory for each file", _HASHED, _FILES + 'action = "compress"\n', 300, ("compress",)),
    Case("A directory for each file", _HASHED, _FILES + _MOVE.format("NEAR"), 500, ("move",)),
    Case("Files in one directory", _FLAT, _FILES + _MOVE.format("FAR"), 500, ("move to another disk",)),
    Case("Small trees", _TREES, _AGE + _MOVE.format("FAR"), 200, ("move to another disk",)),
    Case("Logs", _FLAT, 'kind = "logfile"\nmatch = "*.log"\nmax_size = "100B"\nkeep_last = 2\n', 100, ("rotate",)),
    Case("Worktrees", _worktrees, 'kind = "worktrees"\ndelete_branch = "agents/*"\n' + _AGE, 15),
)


def _command(step, config, root):
    if step == "API":
        return [sys.executable, "-c", _API, config]
    words = {
        "restore": ["restore", "--run", "last", "--execute"],
        "release": ["release", "--recursive", root],
        "expire": ["trash", "--empty", "--execute"],
    }
    return [tools.SWEEPER, *words.get(step, ["run", "--execute"]), "-c", config]


def _originals(root):
    """The files that the builders made and that still have their names and contents."""
    paths = [f"{root}/{path}" for path in trees.files_in(root) if not path.startswith(".sweeper-trash")]
    return {path for path in paths if path.endswith((".log", ".sum", ".git")) and os.path.getsize(path)}


def _seconds(bench, case, count):
    """Returns the CPU time of each step. All but the newest few items must go, or come back."""
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(dir=bench.home))
        other_disk = "/var/tmp" if os.stat(home).st_dev == os.stat("/dev/shm").st_dev else "/dev/shm"
        far = stack.enter_context(tempfile.TemporaryDirectory(prefix="sweeper-bench-", dir=other_disk))
        root, config, seconds = f"{home}/tree", Path(home, "sweeper.toml"), []
        os.mkdir(f"{home}/near")
        case.build(root, count)
        keys = case.keys.replace("NEAR", f"{home}/near").replace("FAR", far)
        config.write_text(
            f'[settings]\naudit_log = "audit.log"\nstate_dir = "state"\n[policy.p]\nroot = "{root}{case.root}"\n{keys}'
        )
        config.chmod(0o644)
        made = _originals(root)
        for step in case.steps:
            seconds.append(timed(_command(step, config, root), bench.output, cpu_time))
            left = _originals(root)
            if left != made if step in ("restore", "release") else len(left) > _FEW:
                sys.exit(f"{case.title}: {len(left)} of {len(made)} files are there after the step {step!r}")
        return seconds


def growth(bench):
    for case in CASES:
        count = bench.scaled(case.count)
        columns = [_seconds(bench, case, each) for each in (_FEW, count, 10 * count)]
        for step, few, many, most in zip(case.steps, *columns, strict=True):
            title = f"{case.title}, {step}: CPU time for {_FEW}, {count:,} and {10 * count:,}"
            yield Row(
                title, f"{few:.2f}, {many:.2f} and {most:.2f} s", "", f"{most / many:.1f} for ten times the items"
            )
