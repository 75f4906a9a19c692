"""Edits to the policy `p`."""

from tests.support.health import METRICS
from tests.support.world import DAY, HOUR

CONFIRM = 'on_change = "confirm"\n'
PROCEED = 'on_change = "proceed"\n'
HELD = "SKIPPED (rule-change)"


def reports(world, *days):
    for each in days:
        world.file(f"data/r{each}", each * DAY - HOUR)


def edit(world, keys, mode=""):
    world.tests_edits = True
    world.policy(mode + keys, METRICS)
