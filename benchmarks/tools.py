"""The commands that are compared."""

import os
import sys
import sysconfig
from pathlib import Path

from benchmarks.trees import MAX_AGE_DAYS

SWEEPER = os.path.join(sysconfig.get_path("scripts"), "sweeper")
FILES_POLICY = 'match = "**/*.log"\ntype = "file"\n'
CACHE_POLICY = 'match = "**/*"\ntype = "file"\n'
_OLD = ["-mmin", f"+{MAX_AGE_DAYS * 24 * 60}"]


def sweeper(home, root, keys, *arguments, rules=f'max_age = "{MAX_AGE_DAYS}d"', name="sweeper"):
    """As shipped: every guard, the journal, confinement and the audit log, with its state in `home`."""
    config = Path(home, f"{name}.toml")
    Path(home, "live").mkdir(exist_ok=True)
    if not Path(home, "current").exists():
        Path(home, "current").symlink_to("live")
    config.write_text(
        f'[settings]\naudit_log = "audit.log"\nstate_dir = "state/{name}"\n'
        f'[policy.bench]\nroot = "{root}"\n{rules}\nmin_keep = 3\ncurrent = "current"\n{keys}'
    )
    config.chmod(0o644)
    return [SWEEPER, "-c", str(config), *arguments]


def find_files(root, *action):
    return ["find", root, "-type", "f", "-name", "*.log", *_OLD, *action]


def find_cache(root, *action):
    return ["find", root, "-type", "f", *_OLD, *action]


def find_trees(root):
    return ["sh", "-c", f'find "$0" -mindepth 1 -maxdepth 1 {" ".join(_OLD)} -print0 | xargs -0 rm -rf', root]


def all_but_newest(root, count):
    return ["sh", "-c", f'ls -dt "$0"/* | tail -n +{count + 1} | xargs rm -rf', root]


def floors(bench, mode, root):
    """The bare loop, if it was asked for."""
    if not bench.with_floors:
        return {}
    return {"bare loop": [sys.executable, "-I", str(Path(__file__).with_name("floor.py")), mode, root]}
