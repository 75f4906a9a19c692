"""The keys of a root on this host, and the kinds that have one: `paths`, `worktrees` and `logfile`."""

from collections.abc import Iterator
from typing import NamedTuple

from sweeper.config import fields as f
from sweeper.config.globs import GLOBSTAR, Pattern
from sweeper.config.keys import Model, key
from sweeper.config.locations import PathGlob
from sweeper.config.policy.base import Conflict
from sweeper.config.policy.selection import ArrangedPolicy, SelectingPolicy, TreePolicy
from sweeper.config.postgres_urls import is_postgres
from sweeper.config.units import Share

COMPRESSED = tuple(f".{each}" for each in "gz tgz bz2 tbz2 xz txz zst lz4 lz lzma lzo z zip 7z".split())  # noqa: SIM905
_NO_TRASH = tuple(
    (each, "nothing is deleted, so nothing goes to a trash; remove the key") for each in ("compress", "move")
)
_FREES_UNKNOWN = "what compressing frees is not known beforehand; give min_free to a policy that moves or deletes"


class ActionNeeds(NamedTuple):
    """What a value of `action` asks of the other keys."""

    destination: bool = False
    regular_files: bool = False
    """It writes each anew, under another name."""


ACTIONS = {"delete": ActionNeeds(), "compress": ActionNeeds(regular_files=True), "move": ActionNeeds(destination=True)}


class ActiveQuery(Model):
    database: str = key(f.DATABASE, ..., "A SQLite file, or a `postgresql://` URL.")
    query: str = key(f.TEXT, ..., "Returns the names or paths of items to keep.")


class RootedPolicy(TreePolicy):
    """A policy whose items are entries beneath a directory."""

    root: tuple[PathGlob, ...] = key(
        f.ROOTS,
        ...,
        "The directories to clean. Each root is judged alone, even one inside another.",
        is_per_policy=True,
    )
    current: tuple[str, ...] = key(
        f.LINKS,
        (),
        "Links whose targets stay, in every policy; a missing or dangling one aborts. For glob roots, write "
        '`"{root}/../current"`.',
    )
    keep_links: tuple[str, ...] = key(
        f.LINK_GLOBS, (), "Like `current`, but globs, and missing or dangling links are fine."
    )
    active: ActiveQuery | None = key(
        f.table(ActiveQuery),
        None,
        '`{ database = "...", query = "SELECT ..." }`: a SQLite or PostgreSQL query that returns the names or '
        "paths of items to keep. If it fails, the policy aborts.",
    )
    require_in_use_check: bool = key(
        f.FLAG, False, "Aborts, rather than warns, when some processes cannot be inspected."
    )
    min_free: int | Share | None = key(
        f.SIZE_OR_SHARE,
        None,
        "The free space to keep; a share covers inodes too. The oldest items on that filesystem go until it is "
        "there, so it needs `min_age` or `min_keep` as a floor.",
        unfit=(("compress", _FREES_UNKNOWN),),
    )

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(map(str, self.root))

    @property
    def databases(self) -> tuple[str, ...]:
        return (self.active.database,) if self.active and not is_postgres(self.active.database) else ()

    @property
    def uses_network(self) -> bool:
        return bool(self.active and is_postgres(self.active.database))

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.min_free is not None and self.min_age is None and self.min_keep is None:
            yield "min_free", "a full disk would take everything; set min_keep or min_age as its floor"


class PathsPolicy(RootedPolicy, SelectingPolicy):
    """What the `paths` and `worktrees` kinds share."""

    owner: tuple[f.User, ...] = key(f.USERS, (), "Selects only what belongs to one of these users.")
    exclude_owner: tuple[f.User, ...] = key(f.USERS, (), "Selects only what belongs to none of these users.")
    keep_marker_scope: str = key(
        f.one_of("all", "owner"), "all", "With `owner`, a marker keeps only its owner's items."
    )
    prune_empty_dirs: bool = key(
        f.FLAG,
        False,
        "Removes the directories that sweeper emptied. It never removes the root.",
        unfit=(("compress", "compressing empties no directory; remove the key"),),
    )

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.keep_marker_scope == "owner" and self.keep_marker.is_per_item:
            yield "keep_marker_scope", 'a marker with {name} keeps only the entry that it names; set this to "all"'
        if self.owner and {*self.owner} <= {*self.exclude_owner}:
            yield "exclude_owner", "it names every user in owner, so nothing is selected; correct one of them"
        if self.type == "empty_dir":
            for name in ("larger_than", "valid_min_size", "companions"):
                if getattr(self, name) not in (None, ()):
                    yield name, 'type = "empty_dir" takes no file and no data; give this key a policy of its own'


class FilesPolicy(PathsPolicy, ArrangedPolicy):
    """The `paths` kind. A worktree cannot go to a trash, since its registration and branch go with it."""

    trash: float | None = key(
        f.DURATION_OR_OFF,
        None,
        "Due items are renamed into `.sweeper-trash` in the root, and deleted for good this much later. Until "
        "then you can restore them.",
        is_how_items_go=True,
        unfit=_NO_TRASH,
    )
    trash_dir: str | None = key(
        f.PATH,
        None,
        "The directory to keep `.sweeper-trash` in. It must belong to sweeper's user, and be on the root's mount.",
        unset="the root",
        is_rule=False,
        unfit=_NO_TRASH,
    )
    action: str = key(
        f.one_of(*ACTIONS), "delete", "What is done to a due item.", is_how_items_go=True, is_per_policy=True
    )
    move_to: str | None = key(
        f.PATH,
        None,
        "The directory that items move into. It must exist, and lie within `boundary`.",
        is_how_items_go=True,
        is_per_policy=True,
        record="text",
    )
    move_to_require_file: str | None = key(
        f.RELATIVE_PATH,
        None,
        "A path in `move_to` that must exist, or the policy aborts. Make it on the mounted disk, so that the bare "
        "mount point is never filled.",
        is_per_policy=True,
    )

    @property
    def trash_period(self) -> float | None:
        return None if self.type == "empty_dir" else self.trash  # a rename could take a new file along

    @property
    def output_directories(self) -> dict[str, str]:
        return {path: name for name in ("trash_dir", "move_to") if (path := getattr(self, name))}

    @property
    def input_files(self) -> dict[str, str]:
        required = self.move_to_require_file
        return {f"{self.move_to}/{required}": "move_to_require_file"} if required else {}

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.trash_dir and self.trash is None:
            yield "trash_dir", 'without trash, items are deleted for good; say how long they stay, like trash = "7d"'
        action, needs = self.action, ACTIONS[self.action]
        for name, each in self.model_fields.items():
            if each.unfit and (why := dict(each.unfit).get(action)) and getattr(self, name):
                yield name, f'with action = "{action}", {why}'
        if needs.destination and not self.move_to:
            yield "action", 'say where items go, like move_to = "/mnt/archive/logs"'
        for name in ("move_to", "move_to_require_file"):
            if not needs.destination and getattr(self, name):
                fix = 'set action = "move", or remove the key'
                yield name, f"the policy would {action} its items, not move them; {fix}"
        if needs.regular_files and self.type != "file":
            yield "type", 'only regular files can be compressed; set type = "file"'
        if needs.destination and self.type == "empty_dir":
            yield "type", "empty directories are only ever removed, by rmdir; give them a policy of their own"
        if needs.regular_files and self.companions:
            yield "companions", "they would not fit the compressed file's name; exclude them instead"


class WorktreesPolicy(PathsPolicy):
    """The kind whose items are git checkouts."""

    delete_branch: tuple[str, ...] = key(
        f.TEXTS,
        (),
        "Globs for the branches that go with their linked worktree, unless checked out elsewhere. Here `*` "
        "matches `/` too, and braces are literal.",
        is_how_items_go=True,
        record="text",
    )
    disposable: tuple[Pattern, ...] = key(
        f.PATTERNS, (), "Ignored files that are not work. A glob with no slash matches at any depth."
    )
    discard_unsaved: bool = key(
        f.FLAG,
        False,
        "Waives the `unsaved` guard, except for a locked worktree and for the repository of a worktree elsewhere.",
    )

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.type == "empty_dir":
            yield "type", "a checkout is never empty; give empty directories a policy of kind 'paths'"


class LogfilePolicy(RootedPolicy):
    """The kind that rotates logs, and whose items are their archives."""

    match: tuple[Pattern, ...] = key(f.MATCHES, ..., "The logs, relative to the root. Their archives are the items.")
    max_size: int = key(f.SIZE, ..., "A larger log is rotated.")
    copytruncate: bool = key(
        f.FLAG,
        False,
        "Rotates a log that is open, by copying and truncating it, which can lose lines. Without it, an open log "
        "is skipped.",
    )
    type = "file"

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        """For the logs and for their archives. A final ** already covers both."""
        return (*self.match, *((*each[:-1], f"{each[-1]}.*Z.gz") for each in self.match if each[-1] != GLOBSTAR))

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.group_by is not None:
            yield "group_by", "each log's archives are a series of their own; remove the key"


def is_compressed(name: str) -> bool:
    """Whether a name ends like a compressed file's, which is then no item of a policy that compresses."""
    return name.lower().endswith(COMPRESSED)
