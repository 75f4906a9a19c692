"""No doubt makes anything go that would stay without it, under any limit."""

import random
from array import array
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import compress
from types import SimpleNamespace

import pytest

from sweeper.config.policy import FilesPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.items import Health
from sweeper.core.listing import SEPARATOR, Listing
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.rules.judge import judge
from sweeper.core.rules.limits import Evictable, apply_min_free
from sweeper.core.veto import Veto, marked_by
from sweeper.core.weight import Need, Shortfall, Weight
from sweeper.planning.draft import Draft, pass_through
from sweeper.planning.gates import in_doubt

NOW = 1_746_230_400.0
DAY = 86400
CASES = 250
LIMITS = {"max_count": [1, 2, 4], "max_total_size": ["10KB", "30KB", "60KB"], "min_free": ["1GB"]}
RULES = {
    "keep_last": [1, 2, 3],
    "keep_daily": [2, 3],
    "keep_first": [1],
    "min_keep": [0, 1, 2],
    "on_min_keep": ["trim"],
    "chain_start": ["db-*"],
    "valid_min_size": ["1KB"],
}


@dataclass(kw_only=True)
class Files(Listing):
    sizes: list[int] = field(default_factory=list)

    def weigh(self, positions):
        return Weight(sum(self.sizes[each] for each in positions), len(positions))


def draw_inventory(dice, has_valid_min_size):
    """One or two nightly jobs that may have stopped, with failed, touched, open and marked files, and a stray."""
    silence, ages = dice.choice([0.1, 0.5, 9]), {}
    for night in range(dice.randint(2, 9)):
        for app in ["db", "web"][: dice.choice([1, 2, 2])]:
            name = f"{app}-{datetime.fromtimestamp(NOW - (silence + night) * DAY, UTC):%Y%m%d}"
            ages[name] = 0 if dice.random() < 0.05 else silence + night
    ages |= {"backup.log": 0} if dice.random() < 0.3 else {}
    sizes = [dice.choices([9000, 10], [85, 15])[0] for _ in ages]
    listing = Files(
        prefix="/data/",
        packed_names=SEPARATOR.join(ages),
        times=array("d", (NOW - age * DAY for age in ages.values())),
        sizes=sizes,
        health={at: Health.INVALID for at, size in enumerate(sizes) if has_valid_min_size and size < 1000},
    )
    listing.vetoes = {at: Veto("in-use") for at in range(len(ages)) if dice.random() < 0.06}
    marked = [at for at in range(len(ages)) if dice.random() < 0.04]
    listing.vetoes |= dict.fromkeys(marked, marked_by("keep"))
    inventory = Inventory("/data", [listing])
    inventory.items.file_size, inventory.items.is_being_written = sizes.__getitem__, lambda index: True
    return inventory


def plan_without_doubts(dice, limits):
    keys = {key: dice.choice(values) for key, values in RULES.items() if dice.random() < 0.25}
    keys |= {key: dice.choice(LIMITS[key]) for key in limits} | {"max_age": dice.choice(["1d", "3d", "30d"])}
    policy = FilesPolicy.model_validate({"root": "/data", "timezone": "UTC", "min_age": "1h", **keys})
    inventory = draw_inventory(dice, "valid_min_size" in keys)
    decision = judge(inventory.items, policy, NOW, inventory.early_vetoes, inventory.weigh)
    if "min_free" in limits:
        offer = Evictable(decision, inventory.weigh)
        apply_min_free([offer], Need(Shortfall(dice.choice([1, 20_000, 10**9]))))
        decision = offer.outcome()
    return Plan("dumps", policy, NOW, [RootPlan(inventory, decision, is_short_of_space="min_free" in limits)])


def going(plan):
    [root] = plan.roots
    return set(compress(map(root.inventory.target, range(len(root.inventory))), root.delete_mask))


@pytest.mark.parametrize("limits", [[], *([each] for each in LIMITS), [*LIMITS]], ids=lambda each: "+".join(each))
def test_a_doubt_only_keeps_more(limits, tmp_path):
    config = SimpleNamespace(is_adhoc=True, policies={"dumps": None}, settings=SimpleNamespace(state_dir=str(tmp_path)))
    context = SimpleNamespace(config=config, policy=None)
    kept_more = 0
    for seed in range(CASES):
        plan = plan_without_doubts(random.Random(seed), limits)
        without = going(plan)
        plan = pass_through(Draft(plan, None, context, ()), [in_doubt]).plan
        assert going(plan) <= without, f"seed {seed}"
        kept_more += going(plan) < without
    assert kept_more > CASES / 20
