"""Policies and items of a mebibyte on the filesystem that `purge --free` makes room in."""

import shutil

from tests.support.world import DAY

MIB = 1 << 20


def configure(world, **policies):
    world.config(
        "".join(f'[policy.{name}]\nroot = "{world.path}/srv/{name}"\n{keys}\n' for name, keys in policies.items())
    )


def make(world, name, *days):
    for day in days:
        world.file(f"srv/{name}/{day:02}", day * DAY, bytes(MIB))


def left(world, name):
    return [int(each) for each in world.names(f"srv/{name}") if each.isdigit()]


def trashed(world, name):
    return sum(path.name.isdigit() for path in (world / f"srv/{name}").glob(".sweeper-trash/*/*"))


def fill(disk):
    (disk / "other").mkdir(exist_ok=True)
    with open(disk / "other/big", "ab") as file:
        file.write(bytes(shutil.disk_usage(disk).free))
    assert shutil.disk_usage(disk).free == 0


def purge(world, size, *more, **options):
    return world.run("purge", "srv", "--free", size, "--execute", "--yes", *more, **options)
