"""Finds what makes the order of a root's chains untrustworthy."""

from sweeper._text import escape
from sweeper.config.policy import SelectingPolicy
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.objection import Objection
from sweeper.core.problem import Problem

_OUT_OF_PLACE = Objection("chain", "a keep marker hides which chain a directory is in")


def hold_if_out_of_order(policy: SelectingPolicy, inventory: Inventory, result: ScanResult) -> None:
    """Making a marker in a directory renews it, which would move it to the last chain and free its own."""
    keys = policy.arrangement
    if not keys or not keys.chain_start:
        return
    if keys.order_by != "own_mtime" and (keys.order_by != "time" or policy.clocks == ("name",)):
        return
    for index in sorted(inventory.items.marked):
        listing, position = inventory.locate(index)
        if listing.is_directory(position):
            inventory.veto(dict.fromkeys(range(len(inventory)), _OUT_OF_PLACE))
            message = (
                f"nothing goes in {escape(inventory.root)}, as its chains go by file times, which a keep marker may "
                f"have changed for {escape(inventory.target(index))}; date the names with name_format, or set order_by"
            )
            result.problems.append(Problem("marker-holds-all", message))
            return
