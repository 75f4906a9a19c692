"""What a run saw of a root that had items."""

from typing import NamedTuple


class SeenRoot(NamedTuple):
    items: int
    device: int
    top: str
    """The highest directory on that device: where it is mounted."""
    identity: str
    """The filesystem's id and the root's inode, which mostly outlast a change of the device's number."""
