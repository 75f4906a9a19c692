"""The keys of a root on this host, and the `paths` kind."""

from collections.abc import Iterator
from typing import Annotated

from sweeper.config import fields as f
from sweeper.config.keys import Key, keys_of
from sweeper.config.policy.base import Conflict
from sweeper.config.policy.selection import ArrangedPolicy, SelectingPolicy, TreePolicy
from sweeper.config.postgres_urls import is_postgres

_COMPRESSED = (
    ".gz",
    ".tgz",
    ".bz2",
    ".tbz2",
    ".xz",
    ".txz",
    ".zst",
    ".lz4",
    ".lz",
    ".lzma",
    ".lzo",
    ".z",
    ".zip",
    ".7z",
)


_NO_TRASH = tuple(
    (each, "nothing is deleted, so nothing goes to a trash; remove the key") for each in ("compress", "move")
)
_FREES_UNKNOWN = "what compressing frees is not known beforehand; give min_free to a policy that moves or deletes"


class ActiveQuery(f.Model):
    database: f.Database
    query: f.Text


class RootedPolicy(TreePolicy):
    """A policy whose items are entries beneath a directory."""

    root: Annotated[
        f.Roots,
        Key(
            "The directories to clean. Each root is judged alone, even one inside another.",
            is_per_policy=True,
            record="text",
        ),
    ]
    current: Annotated[
        f.Links,
        Key(
            "Links whose targets stay, in every policy; a missing or dangling one aborts. For glob roots, write "
            '`"{root}/../current"`.',
            record="text",
        ),
    ] = ()
    keep_links: Annotated[
        f.LinkGlobs, Key("Like `current`, but globs, and missing or dangling links are fine.", record="text")
    ] = ()
    active: Annotated[
        ActiveQuery | None,
        Key(
            '`{ database = "...", query = "SELECT ..." }`: a SQLite or PostgreSQL query that returns the names or '
            "paths of items to keep. If it fails, the policy aborts."
        ),
    ] = None
    require_in_use_check: Annotated[
        f.Flag, Key("Aborts, rather than warns, when some processes cannot be inspected.")
    ] = False
    min_free: Annotated[
        f.SizeOrShare | None,
        Key(
            "The free space to keep; a share covers inodes too. The oldest items on that filesystem go until it is "
            "there, so it needs `min_age` or `min_keep` as a floor.",
            unfit=(("compress", _FREES_UNKNOWN),),
        ),
    ] = None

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

    owner: Annotated[f.Users, Key("Selects only what belongs to one of these users.", record="text")] = ()
    exclude_owner: Annotated[f.Users, Key("Selects only what belongs to none of these users.", record="text")] = ()
    keep_marker_scope: Annotated[
        str, f.one_of("all", "owner"), Key("With `owner`, a marker keeps only its owner's items.", record="text")
    ] = "all"
    prune_empty_dirs: Annotated[
        f.Flag,
        Key(
            "Removes the directories that sweeper emptied. It never removes the root.",
            unfit=(("compress", "compressing empties no directory; remove the key"),),
        ),
    ] = False

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.keep_marker_scope == "owner" and self.keep_marker.is_per_item:
            yield "keep_marker_scope", 'a marker with {name} keeps only the entry that it names; set this to "all"'
        if self.owner and {*self.owner} <= {*self.exclude_owner}:
            yield "exclude_owner", "it names every user in owner, so nothing is selected; correct one of them"
        if self.type == "empty_dir":
            for key in ("larger_than", "valid_min_size", "companions"):
                if getattr(self, key) not in (None, ()):
                    yield key, 'type = "empty_dir" takes no file and no data; give this key a policy of its own'


class FilesPolicy(PathsPolicy, ArrangedPolicy):
    """The `paths` kind. A worktree cannot go to a trash, since its registration and branch go with it."""

    trash: Annotated[
        f.DurationOrOff | None,
        Key(
            "Due items are renamed into `.sweeper-trash` in the root, and deleted for good this much later. Until "
            "then you can restore them.",
            is_how_items_go=True,
            unfit=_NO_TRASH,
        ),
    ] = None
    trash_dir: Annotated[
        f.Path | None,
        Key(
            "The directory to keep `.sweeper-trash` in. It must belong to sweeper's user, and be on the root's mount.",
            default="the root",
            is_rule=False,
            unfit=_NO_TRASH,
        ),
    ] = None
    action: Annotated[
        str,
        f.one_of("delete", "compress", "move"),
        Key("What is done to a due item.", is_how_items_go=True, is_per_policy=True, record="text"),
    ] = "delete"
    move_to: Annotated[
        f.Path | None,
        Key(
            "The directory that items move into. It must exist, and lie within `boundary`.",
            is_how_items_go=True,
            is_per_policy=True,
            record="text",
        ),
    ] = None
    move_to_require_file: Annotated[
        f.RelativePath | None,
        Key(
            "A path in `move_to` that must exist, or the policy aborts. Make it on the mounted disk, so that the bare "
            "mount point is never filled.",
            is_per_policy=True,
            record="text",
        ),
    ] = None

    @property
    def trash_period(self) -> float | None:
        return None if self.type == "empty_dir" else self.trash  # a rename could take a new file along

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.trash_dir and self.trash is None:
            yield "trash_dir", 'without trash, items are deleted for good; say how long they stay, like trash = "7d"'
        if self.action != "delete":
            for name, key in keys_of(FilesPolicy).items():
                if (why := dict(key.unfit).get(self.action)) and getattr(self, name):
                    yield name, f'with action = "{self.action}", {why}'
        yield from self._action_conflicts(self.action)

    def _action_conflicts(self, action: str) -> Iterator[Conflict]:
        if action == "move" and not self.move_to:
            yield "action", 'say where items go, like move_to = "/mnt/archive/logs"'
        for key in ("move_to", "move_to_require_file"):
            if action != "move" and getattr(self, key):
                yield key, f'the policy would {action} its items, not move them; set action = "move", or remove the key'
        if action == "compress" and self.type != "file":
            yield "type", 'only regular files can be compressed; set type = "file"'
        if action == "move" and self.type == "empty_dir":
            yield "type", "empty directories are only ever removed, by rmdir; give them a policy of their own"
        if action == "compress" and self.companions:
            yield "companions", "they would not fit the compressed file's name; exclude them instead"


def is_compressed(name: str) -> bool:
    """Whether a name ends like a compressed file's, which is then no item of a policy that compresses."""
    return name.lower().endswith(_COMPRESSED)
