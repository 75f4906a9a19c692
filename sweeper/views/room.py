"""What `purge --free` says besides its plan: how far the goal is, and which policies it does not heed."""

from sweeper._text import escape, human_size
from sweeper.config.model import Config
from sweeper.config.units import Share, size_as_written
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import space
from sweeper.planning.free_space import shortfall
from sweeper.terminal.screen import Screen, Style
from sweeper.views.preview import Preview


def show_room(screen: Screen, preview: Preview) -> None:
    """Measures now, so it serves both before and after the deletion."""
    target, roots = preview.policy.min_free, [root.inventory.root for root in preview.roots]
    for root in {space(root): root for root in reversed(roots)}.values():
        if target and space(root).size:
            screen.prose(room_in_words(root, target), whole=[root])


def room_in_words(directory: str, target: int | Share) -> str:
    missing, goal = shortfall(directory, target), f"the goal of {size_as_written(target)} free"
    amount = human_size(missing.bytes) if missing.bytes > 0 else f"{missing.inodes:,} inodes"
    verdict = f"{amount} short of {goal}" if missing else f"which meets {goal}"
    found = space(directory)
    reserve = f", as {human_size(found.overdrawn)} of root's reserve is refilled first" if found.overdrawn else ""
    return f"The filesystem of {escape(directory)} has {human_size(found.free)} free, {verdict}{reserve}."


def show_other_policies(screen: Screen, config: Config, preview: Preview) -> None:
    """Warns of configured policies in the same directories. An operator may count on what those keep."""
    roots = [root.inventory.root for root in preview.roots]
    names = {root.name for root in Host(config).neighbours(roots).roots_near(roots)} - {preview.name}
    # What a review policy selects is kept from every other policy.
    if preview.due and (others := sorted(name for name in names if not config.policies[name].review)):
        screen.prose(
            f"WARNING: these directories also have a configured policy: {escape(', '.join(others))}. "
            "Its floors, markers and exclude apply to --free, but its keep rules do not, so check the list.",
            "",
            Style.NOTICE,
        )
