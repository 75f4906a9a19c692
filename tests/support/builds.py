"""141 builds behind a `current` link, under the shipped example."""

from tests.support.world import DAY, HOUR


def make_builds(world):
    """Their paths, newest first: 62 within the window and 79 beyond it."""
    ages = [n * 2.7 * HOUR for n in range(62)] + [7 * DAY + (n + 1) * 3 * HOUR for n in range(79)]
    paths = [world.tree(f"srv/builds/build-{141 - number:03}", age) for number, age in enumerate(ages)]
    world.link("srv/current", paths[0])
    world.example("builds")
    return [str(path) for path in paths]
