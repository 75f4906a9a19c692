"""`sweeper top` against `du -x`. Both must arrive at the same total."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import tools, trees
from benchmarks.bench import compare
from benchmarks.measure import alternate
from benchmarks.trees import Shape


def top(bench):
    shapes = (Shape(bench.scaled(1000), 1000), Shape(bench.scaled(256 * 256), 4, fan_out=256))
    for shape in shapes:
        trees.build(bench.root, shape)
        yield compare(f"top, {shape.total:,} files in {shape.directories:,} directories", _measure(bench))
        shutil.rmtree(bench.root)


def _measure(bench):
    du = ["du", "-x", "--summarize", "--block-size=1", bench.root]
    expected = int(subprocess.run(du, capture_output=True, check=True).stdout.split()[0])

    def check(name):
        if name == "sweeper" and json.loads(Path(bench.output).read_text())["total"]["bytes"] != expected:
            sys.exit("top and du disagree on the total")

    commands = {"sweeper": [tools.SWEEPER, "top", bench.root, "--json"], "du -x": du}
    return alternate(commands, bench.rounds, bench.output, after=check)
