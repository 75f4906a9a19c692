"""The long run of drawn cases, on every core: `make test-long`. It prints its totals, and each failure made small."""

import argparse
import multiprocessing
import os
import sys
import time
import traceback
from collections import Counter
from itertools import count

import pytest

from tests.reference import adapter, checks
from tests.reference.generator import draw
from tests.reference.sequences import in_memory, play, story
from tests.support.fork_server import preload

_MOST_SHOWN = 3


def tell_story(label, totals):
    drawn = story.draw(label)
    try:
        play.play(drawn, totals)
        return
    except play.Violation as violation:
        found = violation
    raise play.smallest_violation(drawn, found) if totals["failed"] < _MOST_SHOWN else found


def check_tree(label, totals):
    """The checks take turns. Those that run policies for real are ten times slower, and get fewer trees."""
    turns = [check for check, (cases, _) in checks.SIZES.items() for _ in range(1 if cases < 100 else 3)]
    check = turns[int(label.rpartition("/")[2]) % len(turns)]
    cases = check(draw(label, checks.SIZES[check][1]))
    totals.update({"cases": cases, check.__name__: cases})


KINDS = {"stories": tell_story, "trees": check_tree, "memory": in_memory.check_root}
"""A case is one command of a story, one plan of a tree, or one plan in memory."""
SHARES = {"stories": 35, "trees": 20, "memory": 45}
"""Of the time, so that two cores check a million cases in under ten minutes."""


def work(seed, numbers, kinds, cases, seconds):
    """Gives each kind its share of the time, until there are enough cases in all or the time is up."""
    totals = {kind: Counter() for kind in kinds}
    labels = {kind: count(*numbers) for kind in kinds}
    deadline = time.monotonic() + seconds
    while sum(each["cases"] for each in totals.values()) < cases and time.monotonic() < deadline:
        kind = min(kinds, key=lambda kind: totals[kind]["CPU seconds"] / SHARES[kind])
        began = sum(os.times()[:4])
        attempt(kind, f"{seed}/{next(labels[kind])}", totals[kind])
        totals[kind]["CPU seconds"] += sum(os.times()[:4]) - began
    return totals


def attempt(kind, label, totals):
    try:
        KINDS[kind](label, totals)
    except Exception as error:
        text = str(error) if isinstance(error, AssertionError) else traceback.format_exc()
        text = text if totals["failed"] < _MOST_SHOWN else text.partition("\n")[0]
        print(f"\nFAILED: python -m tests.reference --kind {kind} --only {label}\n{text}", flush=True)
        totals["failed"] += 1
    totals["drawn"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000, help="stop after this many cases")
    parser.add_argument("--minutes", type=float, default=10, help="or after this long")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--kind", choices=KINDS, action="append", help="only this kind of case")
    parser.add_argument("--only", metavar="LABEL", help="repeat one failure")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    kinds, jobs = options.kind or list(KINDS), options.jobs
    os.environ["TZ"] = "UTC"  # as the model assumes
    time.tzset()
    preload()
    adapter.share_host_facts(pytest.MonkeyPatch())
    if options.only:
        attempt(kinds[0], options.only, totals := Counter())
        return totals["failed"]
    shares = [(options.seed, (job, jobs), kinds, options.count / jobs, options.minutes * 60) for job in range(jobs)]
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        found = pool.starmap(work, shares)
    everything = Counter()
    for kind in kinds:
        totals = sum((each[kind] for each in found), Counter())
        everything += totals
        cases, drawn, failed, seconds = (totals.pop(key, 0) for key in ("cases", "drawn", "failed", "CPU seconds"))
        rate = cases / (seconds or 1)
        print(f"\n{kind}: {cases:,} cases from {drawn:,} draws, {failed} failed, {rate:,.0f} a CPU second")
        print("".join(f"  {number:>9,}  {what}\n" for what, number in sorted(totals.items())), end="")
    print(f"\nIn all: {everything['cases']:,} cases with seed {options.seed}, {everything['failed']} failed")
    return min(everything["failed"], 1)


if __name__ == "__main__":
    sys.exit(main())
