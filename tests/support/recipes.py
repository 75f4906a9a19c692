"""The configs in etc/recipes, as they are shipped."""

from tests.support.world import DAY, REPO

AHEAD = 400 * DAY
LATER = f"import time; real = time.time; time.time = lambda: real() + {AHEAD}"
"""A patch that moves a run ahead, since no ctime can be set back."""


def use_recipe(world, policy):
    """Makes the recipe with this policy the world's config. Its absolute paths move into the world."""
    world.config((REPO / f"etc/recipes/{policy}.toml").read_text().replace('"/', '"@/'))
