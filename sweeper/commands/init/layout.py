"""What was seen in a directory, and the cautious rule for each sort of content."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.commands.init.sample import Entry

MOST_NAMED = 5


class Sort(NamedTuple):
    words: str
    rule: dict[str, object]
    why: str
    trash: str | None = "7d"
    may_be_originals: bool = False
    """Nothing makes such an item again, and no later one replaces it."""


RELEASES = Sort("releases", {"keep_last": 10}, "Ten releases leave room to roll back, and the live one always stays.")
BUILDS = Sort("numbered builds", {"keep_last": 20, "max_age": "30d"}, "The last 20 stay, and all of the last month.")
NUMBERED_BACKUPS = BUILDS._replace(words="numbered backups")
VERSIONS = Sort("versions", {"keep_last": 10, "max_age": "90d"}, "The ten highest stay, and all of the last 90 days.")
BACKUPS = Sort(
    "backups",
    {"keep_last": 7, "keep_daily": 14, "keep_weekly": 8, "keep_monthly": 12},
    "Damage can go unnoticed for months, so backups thin out over a year. Counts hold even if the job stops.",
)
CHAINS = Sort(
    "full and incremental backups",
    {"keep_chains": 4, "keep_monthly": 6},
    "Four full backups stay with all that builds on them, and a point to restore in each of six months.",
)
DATED = Sort("dated items", {"max_age": "365d"}, "No item replaces another, so each stays for a year.", "14d", True)
LOGS = Sort("rotated logs", {"max_age": "90d"}, "90 days cover most inquiries. Live logs are not selected.", None)
AUDIT_LOGS = Sort(
    "rotated logs of audits or transactions", {"max_age": "400d"}, "Audits commonly ask for a year of these.", "30d"
)
CACHE = Sort("files of a hashed cache", {"max_age": "60d"}, "What nobody has used for 60 days can be made again.", None)
HASHED = Sort(
    "files named by hash",
    {"max_age": "365d"},
    "Nothing says that this is a cache, so only what nobody has used for a year is due.",
    "30d",
    True,
)
UNKNOWN = Sort(
    "items of no known layout",
    {"max_age": "365d"},
    "The names do not say what may go, so only what is a year old is due.",
    "30d",
    True,
)


@dataclass
class Layout:
    sort: Sort
    items: list[Entry]
    scale: float
    """About how many items each of `items` stands for."""
    roots: list[str] = field(default_factory=lambda: [""])
    """From the directory that was asked about."""
    keys: dict[str, object] = field(default_factory=dict)
    """Those that select and arrange the items."""
    strays: list[str] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    """Further findings, as sentences."""
    root_glob: str | None = None
    """Stands for `roots`, and for more of their sort that appear later."""
    has_links: bool = False
    """Some link leads to an item."""
    has_pieces: bool = False
    """Some files are named `.bkp`, as RMAN's are under any format."""
    unnamed_increments: str | None = None
    """What shows that some items build on others, though their names do not say which."""
