"""Nothing outside the root is touched, whatever happens to the tree meanwhile."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.faults.racer import race, unconfined
from tests.faults.scale import dice, scaled
from tests.support import seams
from tests.support.world import REPO


def following_links():
    seams.directory_flags.set(seams.directory_flags.get() & ~os.O_NOFOLLOW)


@pytest.mark.root
@pytest.mark.timeout(0)  # each run has its own
def test_swaps_moves_and_rollbacks_cause_no_wrong_deletion(world, mounts, report):
    rounds, racers, moves = scaled(200, 10_000), {}, Counter()
    # Alone in a pid namespace, a run has next to no processes to inspect, which makes a round cheap.
    racer = ["unshare", "--pid", "--kill-child", "--mount-proc", sys.executable, "-m", "tests.faults.racer"]
    for place in (mounts.tmpfs("tmpfs"), mounts.ext4("ext4")):
        command = [*racer, place, str(rounds // 2)]
        with open(tally := place.with_suffix(".tally"), "w") as out:  # a long run can be followed there
            racers[tally] = world.spawn(command, cwd=REPO, stdout=out, stderr=subprocess.PIPE, text=True)
    for tally, process in racers.items():
        err = process.communicate()[1]
        assert process.returncode == 0, err
        moves.update(json.loads(tally.read_text().splitlines()[-1])["moves"])
    report(f"{rounds} rounds, {moves.total()} moves: {dict(sorted(moves.items()))}")
    assert len(moves) == 6


def test_rounds_fail_without_the_no_follow_opens(world):
    with pytest.raises(AssertionError, match=r"wrong deletion or change in \S+/outside"):
        for number in range(1000):
            race(world, dice("follow", number), [unconfined, following_links], confined=False)
