"""Runs a real tool on one tree, and its policy on the same tree made again."""

import os
import random
import re
import shutil
import subprocess

import sweeper
from sweeper.importing import render
from sweeper.importing.translate import translate
from tests.support.world import DAY, HOUR, beneath

FILES = ("a.log", ".b.log", "c.log", "d.gz", "e.gz", "f.gz", "g.tmp", "keep.log", "core")
DIRECTORIES = ("sub", ".hid", "keep", "cache", "new")
AGES = (10 * 60, 3 * HOUR, 4.9 * DAY, 5.1 * DAY, 6.9 * DAY, 7.1 * DAY, 20 * DAY, 40 * DAY, 70 * DAY)
SIZES = (0, 0, 1, 511, 512, 513, 1023, 1024, 1025, 2048, 2049)


def grow(world, seed, ages=AGES, read_only=0, sticky=0):
    """Makes a tree with empty directories, and with sizes, access times and (as root) owners that vary."""
    chance = random.Random(seed)

    def finish(path, ages):
        owner = chance.choice((0, 0, 1, 2))  # drawn for any user, so that all get the same tree
        if os.geteuid() == 0:
            os.chown(path, owner, 0, follow_symlinks=False)
        if not path.is_symlink():
            mode = 0o755 | 0o1000 * (chance.random() < sticky)
            path.chmod(0o555 if chance.random() < read_only and (path.is_file() or os.geteuid() == 0) else mode)
        os.utime(path, tuple(world.now - chance.choice(ages) - chance.random() for _ in "am"), follow_symlinks=False)

    def fill(directory, depth, ages):
        (world / directory).mkdir()
        if depth == 0 or chance.random() < 0.6:
            for name in chance.sample(FILES, 4) if depth else FILES:
                finish(world.file(f"{directory}/{name}", content=b"x" * chance.choice(SIZES)), ages)
            finish(world.link(f"{directory}/link", "nowhere"), ages)
        for name in chance.sample(DIRECTORIES, chance.choice(((5,), (1, 2), (0, 1), (0,))[depth])):
            if not (name[0] == "." and "/." in directory):
                fill(f"{directory}/{name}", depth + 1, chance.choice((ages, ages[-3:])))
        if depth:
            finish(world / directory, ages)

    fill("data", 0, ages)


def everything(world):
    return {path.removeprefix(f"{world.path}/") for path in beneath(world / "data")}


def compare(world, text, make, command=None, settled=False):
    """Returns what the tool removes, what a real run of the policies does, and their notes.

    `make` builds the directory `data`, for which `@` stands. The tool is `command`, or else `text` in a shell.
    With `settled`, somebody has removed `review`.
    """
    text = re.sub("(?<!%T)@", str(world / "data"), text)
    make()
    before = everything(world)
    imported, refused, _ = translate(text)
    assert refused == []
    if settled:
        for each in imported:
            each.keys.pop("review", None)
    world.config("".join(render.toml(*each) for each in render.named(imported, None, ()).items()))
    assert sweeper.run(sweeper.load_config(world.config_file), execute=True).ok
    by_policy = before - everything(world)
    shutil.rmtree(world / "data")
    make()
    subprocess.run(command or ["bash", "-c", text], cwd=world / "etc", capture_output=True, check=False)
    by_tool = before - everything(world)
    shutil.rmtree(world / "data", ignore_errors=True)
    return by_tool, by_policy, sum((each.notes for each in imported[1:]), imported[0].notes)


def files(paths):
    return {path for path in paths if os.path.basename(path) in FILES}
