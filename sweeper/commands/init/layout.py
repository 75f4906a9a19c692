"""What was seen in a directory, level by level, and the cautious rule for each sort of content."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

_MOST_ENTRIES = 4000
_MOST_DIRECTORIES = 300
_WINDOW = 20
_T = TypeVar("_T")
MOST_NAMED = 5


class SeenEntry(NamedTuple):
    path: str
    """From the directory that was asked about."""
    is_directory: bool
    mtime: float
    size: int

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


@dataclass
class Level:
    """The visible files and directories at one depth."""

    entries: list[SeenEntry] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    scale: float = 1.0
    """About how many entries each of `entries` stands for."""


def top_level(top: str) -> Level:
    """Raises `OSError` if the directory cannot be read."""
    return _list(top, "", _MOST_ENTRIES)


def next_level(top: str, above: Level) -> Level:
    directories = [each.path for each in above.entries if each.is_directory]
    chosen = spread(directories, _MOST_DIRECTORIES)
    level, total = Level(), 0.0
    for directory in chosen:
        with suppress(OSError):
            if not os.path.ismount(os.path.join(top, directory)):
                found = _list(top, directory, max(_MOST_ENTRIES // len(chosen), 3 * _WINDOW))
                level.entries += found.entries
                level.links += found.links
                total += found.scale * len(found.entries)
    if level.entries:
        level.scale = above.scale * len(directories) / len(chosen) * total / len(level.entries)
    return level


def spread(values: Sequence[_T], most: int) -> list[_T]:
    """Picks runs of neighbours from first to last, so that a file is seen with its checksum."""
    if len(values) <= most:
        return list(values)
    windows = most // _WINDOW
    starts = (number * (len(values) - _WINDOW) // (windows - 1) for number in range(windows))
    return [each for start in starts for each in values[start : start + _WINDOW]]


def _list(top: str, directory: str, most: int) -> Level:
    level, names = Level(), []
    with os.scandir(os.path.join(top, directory)) as entries:
        for entry in entries:
            if entry.is_symlink():
                level.links.append(entry.path)
            elif entry.name[0] != "." and entry.name != "lost+found":
                names.append(entry.name)
    for name in spread(sorted(names), most):
        path = os.path.join(directory, name)
        with suppress(OSError):
            status = os.lstat(os.path.join(top, path))
            level.entries.append(SeenEntry(path, stat.S_ISDIR(status.st_mode), status.st_mtime, status.st_size))
    level.scale = max(1.0, len(names) / most)
    return level


class Content(NamedTuple):
    words: str
    rule: dict[str, object]
    why: str
    trash: str | None = "7d"
    may_be_originals: bool = False
    """Nothing makes such an item again, and no later one replaces it."""


RELEASES = Content(
    "releases", {"keep_last": 10}, "Ten releases leave room to roll back, and the live one always stays."
)
BUILDS = Content("numbered builds", {"keep_last": 20, "max_age": "30d"}, "The last 20 stay, and all of the last month.")
NUMBERED_BACKUPS = BUILDS._replace(words="numbered backups")
VERSIONS = Content(
    "versions", {"keep_last": 10, "max_age": "90d"}, "The ten highest stay, and all of the last 90 days."
)
BACKUPS = Content(
    "backups",
    {"keep_last": 7, "keep_daily": 14, "keep_weekly": 8, "keep_monthly": 12},
    "Damage can go unnoticed for months, so backups thin out over a year. Counts hold even if the job stops.",
)
CHAINS = Content(
    "full and incremental backups",
    {"keep_chains": 4, "keep_monthly": 6},
    "Four full backups stay with all that builds on them, and a point to restore in each of six months.",
)
DATED = Content("dated items", {"max_age": "365d"}, "No item replaces another, so each stays for a year.", "14d", True)
LOGS = Content("rotated logs", {"max_age": "90d"}, "90 days cover most inquiries. Live logs are not selected.", None)
AUDIT_LOGS = Content(
    "rotated logs of audits or transactions", {"max_age": "400d"}, "Audits commonly ask for a year of these.", "30d"
)
CACHE = Content(
    "files of a hashed cache", {"max_age": "60d"}, "What nobody has used for 60 days can be made again.", None
)
HASHED = Content(
    "files named by hash",
    {"max_age": "365d"},
    "Nothing says that this is a cache, so only what nobody has used for a year is due.",
    "30d",
    True,
)
UNKNOWN = Content(
    "items of no known layout",
    {"max_age": "365d"},
    "The names do not say what may go, so only what is a year old is due.",
    "30d",
    True,
)


@dataclass
class Layout:
    sort: Content
    items: list[SeenEntry]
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
