"""The real line deletes from one tree, and its policy from the same tree made again."""

import os
import random
import shutil
import subprocess
from functools import partial

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import sweeper
from sweeper.importing import render
from sweeper.importing.translate import translate
from tests.importing import trees
from tests.importing.trees import everything
from tests.support.world import DAY, HOUR

pytestmark = pytest.mark.slow

FILES = ("a.log", ".b.log", ".log", "C.LOG", "d.tmp", "e f.log", "g[1],{x}.log", "7.gz", "keep.log", "core", "ü\n.log")
DIRECTORIES = ("sub", ".hid", "keep", "old.log", "cache")
AGES = (30, 85 * 60, 95 * 60, 23 * HOUR, 25 * HOUR, 6.9 * DAY, 7.1 * DAY, 7.9 * DAY, 8.1 * DAY, 40 * DAY, 41 * DAY)


def grow(world, seed, nested_dots):
    shutil.rmtree(world / "data", ignore_errors=True)
    (world / "outside").mkdir(exist_ok=True)
    chance = random.Random(seed)

    def fill(directory, depth, ages):
        for name in FILES if depth == 0 else chance.sample(FILES, 5):
            world.file(f"{directory}/{name}", chance.choice(ages))
        world.link(f"{directory}/link.log", chance.choice((world / "outside", "nowhere")), chance.choice(ages))
        for name in chance.sample(DIRECTORIES, (5, 2, 1, 0)[depth]):
            if nested_dots or not (name[0] == "." and "/." in directory):
                fill(f"{directory}/{name}", depth + 1, chance.choice((ages, AGES[-3:])))
        moment = world.now - chance.choice(ages)
        os.utime(world / directory, (moment, moment))

    fill("data", 0, AGES)
    os.utime(world / "data")


def compare(world, line, seed=1, nested_dots=False, execute=False):
    """What the line removes, what the policy does, and the reasons for a review."""
    line = line.replace("@", str(world / "data"))
    grow(world, seed, nested_dots)
    before = everything(world)
    imported = translate(line).imported
    world.config("".join(render.toml(*each) for each in render.named(imported, None, ()).items()))
    config = sweeper.load_config(world.config_file)
    if execute:
        assert sweeper.run(config, execute=True).ok
        by_policy = before - everything(world)
        grow(world, seed, nested_dots)
    else:
        verdicts = (verdict for name in config.policies for verdict in sweeper.plan(config, name).verdicts())
        going = tuple(os.path.relpath(verdict.path, world.path) + "/" for verdict in verdicts if verdict.delete)
        by_policy = {path for path in before if f"{path}/".startswith(going)}
    subprocess.run(["sh", "-c", line], cwd=world / "etc", capture_output=True, check=False)
    return before - everything(world), by_policy, [text for each in imported for text in each.notes.reviews]


@pytest.mark.parametrize(
    "line",
    [
        "find @ -type f -mtime +7 -delete",
        "find @ -type f -mtime +0 -exec rm {} \\;",
        "find @ -type f -mtime +6.5 -execdir /bin/rm -f -- '{}' +",
        "find @ -type f ! -mtime -7 -print0 | xargs -0 -r rm -f",
        "find @ -type f -mmin +90 -print -delete >/dev/null 2>&1",
        "find @ -type f -name '*.log' -mtime +6 -delete",
        "find @ -type f -iname '*.log' -mtime +6 -delete",
        "find @ -type f -name '[^ad]*' -mmin +1 -delete",
        "find @ -type f -name 'g\\[1\\],{x}*' -mmin +1 -delete",
        "find @ -type f \\( -name '*.tmp' -o -name '[[:digit:]].gz' -o -name core \\) -mtime +1 -delete",
        "find @ -type f -name '*.tmp' -o -type f -name '*.gz' -mtime +1 -delete",
        "find @ -type f -name core -mmin +90 -delete -o -type f -name '*.gz' -mtime +7 -delete",
        "find @ -maxdepth 1 -type f -mtime +1 -delete",
        "find @ -mindepth 2 -maxdepth 3 -type f -mtime +1 -delete",
        "find @ -mindepth 3 -type f -mtime +1 -delete",
        "find @ -type f ! -name 'keep.*' -not -name '*.tmp' -mtime +1 -delete",
        "find @ -type f ! \\( -name core -o -iname 'c.*' \\) -mtime +1 -delete",
        "find @ -type f ! -path '@/keep/*' ! -path '*/cache/*' -mtime +1 -delete",
        "find @ -name keep -prune -o -type f -mtime +1 -exec rm {} +",
        "cd @ && find . -path ./sub -prune -o -type f -mtime +1 -print0 | xargs -0 -I{} rm {}",
        "find @ -type l -mtime +1 -delete",
        "find @ -type f,l -mtime +1 -delete",
        "find @ -xtype l -mtime +1 -delete",
        "find @ -type f ! -newermt '7 days ago' -delete",
        "find @ -type f -not -newermt '-90 minutes' -delete",
        "find @ -type f ! -newerat 'now - 1 week' -delete",
        "find @ -type f ! -newermt yesterday -delete",
        "find @/* -type f -mtime +1 -delete",
        "find @/* -type f -name '*.log' -mtime +1 -delete",
        "find @/s* @/keep -maxdepth 1 -type f -mtime +1 -delete",
        'D=@; nice -n 19 find "$D/sub" ${D}/cache -type f -mtime +1 -delete || true',
        "timeout 60 sh -c 'find @ -type f -mtime +1 -delete'",
    ],
)
def test_the_policy_selects_just_what_the_line_deletes(world, line):
    by_find, by_policy, reviews = compare(world, line)
    assert by_policy == by_find != set()
    assert reviews == []


@pytest.mark.parametrize(
    "line",
    [
        "find @ -mtime +7 -delete",
        "find @ -name '*.log' -mtime +7 -exec rm -f {} +",
        "find @ -mindepth 1 -maxdepth 1 -type d -mtime +7 -exec rm -rf {} +",
        "find @ -mindepth 1 -maxdepth 1 ! -name keep -mtime +7 -print0 | xargs -0 rm -r",
        "find @ -mtime +7 -exec rm -rf {} \\;",
        "find @/* -maxdepth 0 -mtime +7 -exec rm -rf {} +",
        "find @ -type d -name cache -prune -mtime +7 -exec rm -rf {} +",
        "find @ -daystart -type f -mtime +7 -delete",
        "find @ -type f ! -newermt '1 month ago' -delete",
        "find @ -name '*.log' -delete",
        "find @ -type f -name '?[!a]*' -mmin +1 -delete",
        "find @ -type f -name '[^a-d]*' -mmin +1 -delete",
        "find @/*/ -maxdepth 1 -mtime +7 -exec rm -rf {} +",
    ],
)
def test_a_real_run_deletes_nothing_that_the_line_leaves(world, line):
    by_find, by_policy, reviews = compare(world, line, seed=2, nested_dots=True, execute=True)
    assert set() < by_policy <= by_find
    assert reviews == []


@pytest.mark.parametrize(
    "tests",
    [
        *(f"-size {size}" for size in ("+1k", "-2k", "-1M", "1", "2k", "+512c", "+0 -size -1025c", "0", "+256w")),
        *("! -size +1k", "! -size -2", "-empty", "! -empty", "\\( -size +2k -o -empty \\)"),
        *(
            pytest.param(each, marks=pytest.mark.root)
            for each in ("-user daemon", "! -user root ! -uid 2", "\\( -uid 1 -o -user 2 -size +0 \\)")
        ),
    ],
)
def test_files_of_the_same_sizes_and_owners_go(world, tests):
    line = f"find @ -type f {tests} -mmin +1 -delete"
    by_find, by_policy, notes = trees.compare(world, line, partial(trees.grow, world, tests))
    assert by_policy == by_find != set()
    assert notes.reviews == []


@pytest.mark.parametrize(
    "tests",
    [
        "-type d -empty -delete",
        "-empty -mtime +5 -delete",
        "-type d -mtime +5 -delete",
        "-depth -type d -empty -exec rmdir {} \\;",
        "-maxdepth 1 -type d -print0 | xargs -0 rmdir",
        "-maxdepth 2 -type d -empty -delete",
        "-name 'k*' -type d -empty -exec rm -rf {} +",
        "! -name keep -type d -empty -delete",
        "-size +1k -exec rm -rf {} +",
        pytest.param("-user root -mtime +5 -exec rm -rf {} +", marks=pytest.mark.root),
        pytest.param("-user root -type d -empty -delete", marks=pytest.mark.root),
    ],
)
def test_no_directory_goes_that_find_leaves(world, tests):
    def make():
        trees.grow(world, tests)
        for path in ("bare", "outer/keep/inner", "other/keep", "nest/one"):
            (world / "data" / path).mkdir(parents=True)
            world.age(f"data/{path.partition('/')[0]}", 9 * DAY)

    by_find, by_policy, notes = trees.compare(world, f"find @ -mindepth 1 {tests}", make)
    assert set() < by_policy <= by_find
    assert notes.reviews == []


def test_gzip_becomes_compress(world):
    line = "find @ -mtime +5 -exec gzip -9 {} \\;"
    by_find, by_policy, _ = trees.compare(world, line, partial(trees.grow, world, 1))
    assert by_policy == by_find != set()
    assert world.audit().count("COMPRESSED") == len(by_policy)


@pytest.mark.parametrize("tests", ["-type d", "", "-maxdepth 0", "-type d -name '[0-3]*'"])
def test_the_day_directories_that_find_starts_from_are_the_items(world, tests):
    def make():
        for day, age in (("2025/12/31", 40), ("2026/01/01", 6.1), ("2026/01/02", 5.9)):
            world.tree(f"data/{day}", age * DAY, files=["call.wav"])
        world.file("data/2026/01/index", 40 * DAY)

    by_find, by_policy, notes = trees.compare(world, f"find @/*/*/*/ {tests} -mtime +5 -exec rm -rf {{}} \\;", make)
    assert (
        by_policy == by_find == {f"data/{d}{name}" for d in ("2025/12/31", "2026/01/01") for name in ("", "/call.wav")}
    )
    assert notes.reviews == []


def test_a_symlinked_start_deletes_nothing(world):
    world.link("link", "data")
    by_find, by_policy, reviews = compare(world, f"find {world / 'link'} -type f -mtime +7 -delete", execute=True)
    assert by_find == by_policy == set()
    assert "is a symlink" in reviews[0]


NAMES = ("'*.log'", "'.*'", "'*'", "'?.*'", "keep", "'k*'", "cache", "'*[!g]'", "'[.c]*'", "'**og'", "sub")
TESTS = st.one_of(
    st.builds("{} {}".format, st.sampled_from(("-name", "-name", "-iname")), st.sampled_from(NAMES)),
    st.sampled_from(("-type f", "-type d", "-type l", "-mtime +7", "-mmin +90", "-empty", "-size -2c")),
    st.sampled_from(("! -path '*/keep/*'", "! -path '@/sub*'", "! -path '*/.*'", "-daystart")),
)
TERMS = st.recursive(
    TESTS,
    lambda terms: st.one_of(
        st.builds("! {}".format, terms),
        st.builds("\\( {} {} {} \\)".format, terms, st.sampled_from(("-o", "-a")), terms),
        st.builds("{} {} {}".format, terms, st.sampled_from(("-o", "", "-prune -o", "-prune", "-print -o")), terms),
    ),
    max_leaves=4,
)
LINES = st.builds(
    "find {} {} {} {} {} {}".format,
    st.sampled_from(("@", "@/", "@/*", "@/*/", "@/[ks]*", "@/sub @/keep", "@/*/cache")),
    st.sampled_from(("", "-mindepth 1", "-mindepth 2")),
    st.sampled_from(("", "-maxdepth 1", "-maxdepth 3")),
    TERMS,
    st.sampled_from(("-mtime +7", "-mtime +0", "! -mmin -90")),
    st.sampled_from(("-delete", "-exec rm {} +", "-exec rm -rf {} +", "-print0 | xargs -0 rm -rf")),
)


def test_no_generated_line_gives_a_policy_that_selects_more_without_a_review(world):
    selected = []

    @settings(max_examples=60, phases=[Phase.generate])
    @given(LINES, st.integers(0, 9))
    def check(line, seed):
        assume(translate(line.replace("@", str(world / "data"))).imported)
        by_find, by_policy, reviews = compare(world, line, seed, nested_dots=True)
        assert reviews or by_policy <= by_find, line
        selected.append(bool(by_policy) and not reviews)

    check()
    assert sum(selected) > 20
