"""`ls -t | tail | xargs rm` and its policy, each on the same tree."""

import os
from functools import partial

import pytest

from tests.importing.trees import compare, grow
from tests.support.world import DAY


@pytest.mark.parametrize(
    "line",
    [
        "ls -t @/*.gz | tail -n +2 | xargs rm",
        "ls -1t @/*.gz @/*.log 2>/dev/null | tail -n+4 | xargs -r rm -f --",
        "ls -t @/*/*.gz | tail --lines=+2 | xargs rm -rf",
        "ls -tr @/*.* | head -n -3 | xargs -d '\\n' rm",
        "ls --sort=time @/*.* | awk 'NR>4' | xargs -n 1 rm",
        "ls -t @/*.* | sed -e '1,2d' | xargs rm",
        "ls -t @/*.* | sed -n '3,$p' | tr '\\n' '\\0' | xargs -0 rm",
        "cd @ && ls -t *.* | tail +3 | xargs -I {} rm -- {}",
        "(cd @ && ls -t *.log | tail -n +2 | xargs rm) 2>/dev/null",
        'ls -t @/*.* | tail -n +3 | while read f; do\n  rm -f "$f"\n  echo "gone: $f"\ndone',
        "find @ -type f -printf '%T@ %p\\n' | sort -rn | tail -n +9 | cut -d' ' -f2- | xargs rm",
        "find @ -name '*.gz' -printf '%T@ %p\\n' | sort -n | cut -d ' ' -f 2- | head -n -2 | xargs rm",
        "rm -f $(ls -t @/*.* | tail -n +5)",
        "cd @; rm `ls -t *.* | awk 'NR > 5 {print}'`",
        'ls -t @/*.* | tail -n +3 | while read -r f; do rm -f "$f"; done',
        "KEEP=2\ncd @ || exit 1\nls -t *.gz | tail -n +$((KEEP + 1)) | xargs rm",
    ],
)
def test_the_policy_deletes_just_the_files_that_the_pipe_does(world, line):
    by_tool, by_policy, _ = compare(world, line, partial(grow, world, line))
    assert by_policy == by_tool != set()


@pytest.mark.parametrize(
    "line",
    [
        "cd @ && ls -tp | grep -v '/$' | tail -n +4 | xargs -I {} rm -- {}",
        "cd @ && ls -tA | tail -n +4 | xargs rm -f",
        "ls -t @ | tail -n +3 | xargs -I{} rm -f @/{}",
        "ls -t @/* | tail -n +3 | xargs rm -rf",
        "ls -t @/*.gz @/*/*.log @/sub/* | tail -n +2 | xargs rm -f",
        "ls -t @/*.* | tail -n +1 | xargs rm",
    ],
)
def test_among_links_and_directories_it_deletes_no_more(world, line):
    by_tool, by_policy, notes = compare(world, line, partial(grow, world, line))
    assert set() < by_policy <= by_tool
    assert "Only regular files count and go." in notes.differences


def releases(world):
    for number in range(6):
        world.tree(f"data/r{number}", (number * 5 % 6 + 1) * DAY)


@pytest.mark.parametrize("listing", ["ls -1dt @/*", "ls -dt @/*/", "cd @ && ls -t"])
def test_directories_go_whole(world, listing):
    by_tool, by_policy, _ = compare(world, f"{listing} | tail -n +3 | xargs rm -rf", partial(releases, world))
    assert by_policy == by_tool
    assert {path.split("/")[1] for path in by_policy} == {"r1", "r2", "r3", "r4"}


@pytest.mark.parametrize(
    "listing",
    ["ls -dt @/*", "find @ -mindepth 1 -maxdepth 1 -printf '%T@ %p\\n' | sort -rn | cut -d' ' -f2-"],
)
def test_a_write_deep_in_an_old_directory_does_not_push_out_a_newer_one(world, listing):
    def make():
        releases(world)
        os.utime(world / "data/r1/lib/core.so")

    by_tool, by_policy, _ = compare(world, f"{listing} | tail -n +6 | xargs rm -r", make)
    assert by_policy == by_tool and min(by_policy) == "data/r1"
