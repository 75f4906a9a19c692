"""The files that each page of the manual finds on its host."""

import time

from tests.manual.examples import Host
from tests.support.world import DAY, HOUR

AGES_OF_BUILDS = (40, 30, 20, 3, 2, 1)
MB = 10**6


def dated(world, pattern, days):
    """Returns a name and an age for each of these nights."""
    ages = [day * DAY + 6 * HOUR for day in days]
    return [(time.strftime(pattern, time.gmtime(world.now - age)), age) for age in ages]


def files(world, pattern, days, size=20_000):
    for name, age in dated(world, pattern, days):
        world.file(name, age, bytes(size))


def builds(world):
    """The first example. `current` was rolled back to the third build."""
    made = dated(world, "builds/%Y%m%d", AGES_OF_BUILDS)
    for name, age in made:
        world.file(f"srv/{name}/app.bin", content=bytes(MB))
        world.age(f"srv/{name}", age)
    world.link("srv/current", made[2][0])


def first_policy(world):
    builds(world)
    files(world, "srv/dumps/shop-%F.sql.gz", range(30))


def releases(world):
    made = dated(world, "releases/%Y%m%d%H%M%S", range(8))
    for number, (name, age) in enumerate(made):
        world.tree(f"srv/apps/shop/{name}", age, ("app.bin",) if number == 2 else ("app.bin", "REVISION"))
    world.link("srv/apps/shop/current", made[7][0])


def backups(world):
    for database in ("shop", "wiki"):
        files(world, f"srv/dumps/{database}-%F.sql.gz", range(60))
        files(world, f"srv/dumps/{database}-%F.sql.gz.sha256", range(60), size=90)
    world.file("srv/dumps/.mounted")


def caches_and_logs(world):
    files(world, "var/log/app/web/%F.log", (0, 10, 31, 32))
    files(world, "var/log/app/audit/%F.log", (0, 90))


def disk_full(world):
    files(world, "srv/dumps/%F.sql", range(9), size=10 * MB)
    files(world, "srv/uploads/video.mp4", [0], size=9 * MB)


def mistakes(world):
    files(world, "srv/reports/%F.pdf", range(30))
    files(world, "srv/uploads/%F.jpg", range(20))
    earlier = Host(world, now=world.now - HOUR)
    earlier.write("/etc/sweeper/conf.d/uploads.toml", '[policy.uploads]\nroot = "/srv/uploads"\nmax_age = "90d"\n')
    earlier.run("sweeper --execute", code=0)


def monitoring(world):
    builds(world)
    files(world, "srv/dumps/shop-%F.sql.gz", range(4, 11))
    (world / "var/lib/prometheus/node-exporter").mkdir(parents=True)


SCENES = {
    "first-policy": first_policy,
    "releases": releases,
    "backups": backups,
    "caches-and-logs": caches_and_logs,
    "disk-full": disk_full,
    "mistakes": mistakes,
    "monitoring": monitoring,
    "fleet": builds,
}
