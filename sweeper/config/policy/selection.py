"""The keys that select and arrange the names beneath a root, be it a directory or the prefix of a bucket."""

from collections.abc import Iterator, Sequence

from sweeper.config import fields as f
from sweeper.config.globs import GLOBSTAR, Pattern
from sweeper.config.keep_marker import DEFAULT_MARKER, KeepMarker
from sweeper.config.keys import key
from sweeper.config.mistakes import did_you_mean
from sweeper.config.name_format import NameFormats
from sweeper.config.policy.base import Arrangement, Conflict, Policy


class TreePolicy(Policy):
    """A policy whose items have paths from a root."""

    root: object = key(f.TEXT, ..., "Each kind says what a root is.")
    missing_ok: bool = key(
        f.FLAG,
        False,
        "Treats a missing root as empty. Without it, a missing root aborts, and a glob that matches nothing is a "
        "problem.",
    )
    require_file: str | None = key(
        f.RELATIVE_PATH,
        None,
        "Aborts unless the root has this file. Use it to make sure that the right filesystem is mounted.",
    )
    match: tuple[Pattern, ...] | None = key(
        f.MATCHES,
        None,
        "What is selected, relative to the root. The outermost match is one item, so a directory goes whole or "
        "not at all.",
        unset="`*`",
    )
    exclude: tuple[Pattern, ...] = key(
        f.EXCLUDES, (), "What must stay. A directory that contains an excluded path stays too."
    )
    keep_marker: KeepMarker = key(
        f.MARKER,
        DEFAULT_MARKER,
        "The name of a marker that counts as well as `.sweeper-keep`. It can be a glob, such as `KEEP*`.",
    )
    max_total_size: int | None = key(
        f.SIZE, None, "The most allocated space in each root. The oldest items go, even if a keep rule holds them."
    )

    # The rest of the selection, which any scan reads. A kind without these keys has them fixed.
    type: str = "any"
    larger_than: int | None = None
    smaller_than: int | None = None
    owner: tuple[f.User, ...] = ()
    exclude_owner: tuple[f.User, ...] = ()
    keep_marker_scope: str = "all"
    name_format: NameFormats | None = None
    companions: tuple[tuple[str, str], ...] = ()
    age_from: tuple[str, ...] = ()
    valid_marker: str | None = None
    valid_min_size: int | None = None
    prune_empty_dirs: bool = False

    # No keys. `host/afterwards.py` sets them, so that moved and compressed items are read as they were before.
    moved_from: tuple[str, ...] = ()
    """The directories that `name_format` expects before each path."""
    compressed_suffix: str = ""
    """`valid_min_size` applies to the content of a file that has it."""

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        """`match`, or by default every name at the depth of `name_format`."""
        if self.match is not None:
            return self.match
        texts = [each.text for each in self.name_format.formats] if self.name_format else [""]
        patterns = (tuple(".*" if part.startswith(".") else "*" for part in text.split("/")) for text in texts)
        return tuple(dict.fromkeys(patterns))

    @property
    def selects_by_size(self) -> bool:
        return self.larger_than is not None or self.smaller_than is not None

    @property
    def clocks(self) -> tuple[str, ...]:
        """`age_from`, or its default."""
        return self.age_from or (("name",) if self.name_format and self.name_format.has_date else ("mtime",))

    @property
    def groups_by_shape(self) -> bool:
        return self.group_by == "shape" and not (self.name_format and "shape" in self.name_format.fields)


class SelectingPolicy(TreePolicy):
    """A policy that selects by type, size and the form of the name, and tells valid items from others."""

    type: str = key(
        f.one_of("any", "dir", "file", "symlink", "dangling", "empty_dir"),
        "any",
        "Selects only entries of this type; `s3` has just `any`, `dir` and `file`. A `match` with `**` needs one.",
    )
    larger_than: int | None = key(f.SIZE_OR_ZERO, None, "Selects only what is over this size.")
    smaller_than: int | None = key(f.SIZE, None, "Selects only what is under this size.")
    name_format: NameFormats | None = key(
        f.FORMAT, None, "Selects the names that match it in full, and reads their date and fields."
    )
    companions: tuple[tuple[str, str], ...] = key(
        f.COMPANIONS, (), "Names such as `{name}.sha256`. They stay or go with their item, and get their own log line."
    )
    age_from: tuple[str, ...] = key(
        f.some_of("mtime", "name", "ctime", "atime", "btime"),
        (),
        "Where an item's time comes from; `s3` has just `mtime` and `name`. With a list, the newest counts.",
        unset="`name` if `name_format` has a date, else `mtime`",
    )
    valid_marker: str | None = key(
        f.RELATIVE_PATH, None, "A path that a valid directory contains, such as `.complete`."
    )
    valid_min_size: int | None = key(
        f.SIZE_OR_ZERO, None, "The least size of a valid file, or of all files in a valid directory."
    )

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.type == "any" and any(GLOBSTAR in pattern for pattern in self.patterns):
            yield "match", '** could take whole directories; say what is meant with type = "file" or "dir"'
        if "name" in self.age_from and not (self.name_format and self.name_format.has_date):
            yield "age_from", "'name' needs a name_format with a date, like \"build-%Y%m%d\""
        fields = self.name_format.fields if self.name_format else ()
        if self.group_by is not None and self.group_by not in ("parent", "shape", "none", *fields):
            yield "group_by", _unknown_group(self.group_by, fields)
        if self.valid_marker and self.type not in ("any", "dir"):
            hint = "files have valid_min_size, under which they lose the protection of counts and floors"
            yield "valid_marker", f"only directories can hold a marker; {hint}"
        if self.larger_than is not None and self.smaller_than and self.smaller_than <= self.larger_than + 1:
            yield "smaller_than", "no size is both under this and over larger_than; for either, write two policies"


def _unknown_group(name: str, fields: Sequence[str]) -> str:
    """Returns the error for a misspelt `group_by`. It never advises "none": one series keeps fewer than several."""
    hint = f"name one of its fields ({', '.join(fields)})" if fields else "give name_format such a field"
    hint = did_you_mean(name, [*fields, "parent", "shape"]) or hint
    return f"{name!r} is not a field of name_format, nor built in (parent, shape, none); {hint}"


class ArrangedPolicy(SelectingPolicy):
    """A policy whose names can rank items and tie them together. Its scan sets `Items.parse_name`."""

    order_by: str | None = key(
        f.one_of("time", "name", "version", "own_mtime"),
        None,
        "What makes one item newer than another. `name` puts `build-9` before `build-10`; `s3` has no `own_mtime`.",
        unset="`time`",
    )
    set_by: tuple[str, ...] = key(
        f.TEXTS,
        (),
        "`stamp` for the date and time in the name, or fields of `name_format`. Items of one series that agree in "
        "them are a set, which stays or goes as one.",
        record="text",
    )
    chain_start: tuple[Pattern, ...] = key(
        f.PATTERNS,
        (),
        "The items that start a chain, such as full backups. It matches the name, or with a slash the path from "
        "the root.",
    )
    keep_chains: int | None = key(
        f.POSITIVE_COUNT, None, "Keeps the newest N full backups, with all that builds on them."
    )

    @property
    def arrangement(self) -> Arrangement | None:
        order_by = self.order_by or "time"
        if order_by == "time" and not self.set_by and not self.chain_start:
            return None
        return Arrangement(order_by, self.set_by, self.chain_start, self.clocks != ("name",), self.timezone)

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        yield from self._set_by_conflicts()
        filters = ("larger_than", "smaller_than", "owner", "exclude_owner")
        for name in (name for name in filters if getattr(self, name) not in (None, ())):
            if self.set_by or self.chain_start:
                message = f"{name} would hide some parts of a backup from the others; remove it"
                yield "set_by" if self.set_by else "chain_start", message
        if self.keep_chains and not self.chain_start:
            yield "keep_chains", 'needs chain_start, which says what a full backup is, like chain_start = "*-full.tar"'

    def _set_by_conflicts(self) -> Iterator[Conflict]:
        fields = self.name_format.fields if self.name_format else ()
        for name in (name for name in self.set_by if name not in fields):
            if name != "stamp":
                hint = did_you_mean(name, [*fields, "stamp"]) or 'give name_format such a field, or write "stamp"'
                yield "set_by", f"{name!r} is not a field of name_format; {hint}"
            elif not (self.name_format and self.name_format.has_date):
                yield "set_by", "'stamp' needs a name_format with a date, like \"backup-%Y%m%d-*\""
