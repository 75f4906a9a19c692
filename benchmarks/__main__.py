"""Prints the tables of docs/performance.md."""

import argparse
import compileall
import contextlib
import os
import platform
import subprocess
import tempfile

import sweeper
from benchmarks import steady, trees, workloads
from benchmarks.bench import Bench
from benchmarks.growth import growth
from benchmarks.postgres import postgres
from benchmarks.rows import rows
from benchmarks.s3 import s3
from benchmarks.top import top

FULL_SCANS = (workloads.large_directories, workloads.cache, workloads.jobs, workloads.releases)
HEADLINE = (steady.steady, *FULL_SCANS, workloads.start_up, steady.memory)
OTHERS = (workloads.waiting, workloads.flat, workloads.free_space, workloads.trash, growth, rows, postgres, s3, top)
CHOICES = {"headline": HEADLINE, **{each.__name__: (each,) for each in (*HEADLINE, *OTHERS)}}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="0.1 gives a quick run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=CHOICES, help="repeatable")
    parser.add_argument("--floors", action="store_true", help="also time bare Python loops, which have no guards")
    parser.add_argument("--directory", default="/var/tmp", help="where the trees are built")
    parser.add_argument("--no-loop", action="store_true", help="run the full scans on that directory's own filesystem")
    options = parser.parse_args()
    # On a virtual disk that discards, the same rm -rf can take one second or forty.
    on_loop = FULL_SCANS if os.geteuid() == 0 and not options.no_loop else ()
    chosen = [each for name in options.only for each in CHOICES[name]] if options.only else [*HEADLINE, *OTHERS]

    compileall.compile_dir(sweeper.__path__[0], quiet=1)  # as pip does for an installed package
    where = ["findmnt", "--noheadings", "--output", "FSTYPE", "--target", options.directory]
    filesystem = subprocess.run(where, capture_output=True, text=True, check=True).stdout.split()[-1]
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores, Linux {platform.release()}, Python {platform.python_version()}, {filesystem}")
    print(f"On ext4 on a loop device: the nightly and hourly runs{', and the full scans' if on_loop else ''}.")
    print(f"Median of {options.rounds} (fastest-slowest). The ratio is to the first peer. Survivors are checked.\n")
    print("| Run | sweeper | Peers | Ratio |\n|---|---|---|---|")
    for workload in chosen:
        with contextlib.ExitStack() as stack:
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="sweeper-bench-", dir=options.directory))
            bench = Bench(home, options.size, options.rounds, options.floors)
            if workload in on_loop:
                bench.disk = stack.enter_context(trees.loop_disk(home, trees.Shape(bench.scaled(80_000), 16)))
            for row in workload(bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
