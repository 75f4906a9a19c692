"""A run's work and memory for each policy do not grow with their number."""

from tests.support.world import DAY

COUNTING = """
import gc
def count(*_):
    print("inventories:", sum(type(each).__name__ == "Inventory" for each in gc.get_objects()), flush=True)
seams.making_plan.before(count)
"""


def test_what_one_policy_has_scanned_is_freed_before_the_next(world):
    world.config("".join(f'[policy.{name}]\nroot = "@/{name}"\nmax_age = "1d"\nmin_keep = 0\n' for name in "abc"))
    for name in "abc":
        world.file(f"{name}/old", 2 * DAY)
    ran = world.run("--execute", patch=COUNTING)
    assert ran.out.count("inventories: 1\n") == 3 and len(ran.names("DELETED")) == 3
