"""Inputs of any size, for each stated limit. Each builder writes the config too."""

import os

from tests.support.world import DAY

RULES = 'max_age = "7d"\nmin_keep = 0\n'


def chain(path, depth, moment):
    """Nested directories, `depth` with the top one, that no path could name."""
    os.mkdir(path)
    here = os.open(path, os.O_RDONLY)
    for level in range(depth, 0, -1):
        if level > 1:
            os.mkdir("dir", dir_fd=here)
        os.utime(here, (moment, moment))
        here, above = os.open("dir" if level > 1 else ".", os.O_RDONLY, dir_fd=here), here
        os.close(above)
    os.close(here)
    return str(path)


def config_bytes(world, size):
    world.policy(RULES + "exclude = [" + "".join(f'"{n:096}",\n' for n in range(size // 100)) + "]")


def policies(world, count):
    for number in range(count):
        (world / f"data/{number}").mkdir(parents=True)
    world.config("".join(f'[policy.p{n}]\nroot = "@/data/{n}"\n{RULES}' for n in range(count)))


def brace_expansions(world, count):
    world.policy(f'{RULES}match = "build-{{1..{count}}}"')


def glob_matches(world, count):
    world.policy(f'{RULES}root = "@/data/*"')
    for number in range(count):
        os.mkdir(f"{world.path}/data/{number}")


def glob_links(world, count):
    world.policy(f'{RULES}root = "@/data/*/*"')
    _fan_out(world, count * 501 // 500)


def glob_directories(world, count):
    world.policy(f'{RULES}root = "@/data/*/*/none"\nmissing_ok = true')
    _fan_out(world, count)


def _fan_out(world, count):
    """Two levels of links make many paths out of a few entries."""
    (world / "data/.empty").mkdir()
    (world / "data/.fan").mkdir()
    for number in range(500):
        os.symlink("../.empty", f"{world.path}/data/.fan/{number}")
    for number in range(count // 501 + 1):
        os.symlink(".fan", f"{world.path}/data/{number}")


def tree_depth(world, depth):
    world.policy(RULES)
    chain(world / "data/deep", depth, world.now - 30 * DAY)


def search_depth(world, depth):
    world.policy(f'{RULES}match = "**/*.log"\ntype = "file"')
    chain(world / "data/deep", depth, world.now - 30 * DAY)


def workers(world, count):
    world.policy(RULES, f"workers = {count}")
