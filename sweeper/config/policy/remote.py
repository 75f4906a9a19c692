"""The kinds whose items are not files: `rows` and `s3`."""

from collections.abc import Iterator

from sweeper.config import fields as f
from sweeper.config.keys import key
from sweeper.config.policy.base import Conflict, Policy
from sweeper.config.policy.selection import ArrangedPolicy
from sweeper.config.postgres_urls import database_name, is_postgres
from sweeper.config.s3_urls import split_url

_CHOICES = {"type": ("any", "dir", "file"), "age_from": ("mtime", "name"), "order_by": ("time", "name", "version")}
"""A bucket has no links, no empty directories and only one time for each object."""


class RowsPolicy(Policy):
    """The kind whose items are the rows of a table."""

    database: str = key(f.DATABASE, ..., "A SQLite file, or a `postgresql://` URL.", is_per_policy=True)
    table: str = key(f.TEXT, ..., "The table whose rows are the items.", is_per_policy=True, record="text")
    time_column: str = key(f.TEXT, ..., "The column that has each row's time.", record="text")
    time_format: str = key(
        f.TIME_FORMAT,
        "",
        "How `time_column` is written. Values that contradict it abort the run.",
        unset="required, except for PostgreSQL's timestamps and dates",
    )
    where: str | None = key(f.TEXT, None, "An SQL condition. Other rows are neither counted nor touched.", record="sql")
    backup: bool = key(
        f.FLAG,
        True,
        "A verified backup comes before the first deletion, and without one nothing is deleted.",
        is_how_items_go=True,
    )
    backup_dir: str | None = key(
        f.PATH, None, "Where backups go.", unset="under `state_dir`", is_rule=False, record="text"
    )
    backup_keep: int = key(
        f.POSITIVE_COUNT,
        5,
        "How many backups the policy keeps. Old ones go only after a verified new one, and after the deletions.",
        is_how_items_go=True,
    )
    vacuum: bool = key(
        f.FLAG,
        False,
        "Shrinks a SQLite file after a run that deletes, if just over twice its size is free. Writers wait meanwhile.",
        is_rule=False,
    )

    @property
    def sources(self) -> tuple[str, ...]:
        return (f"{self.server or self.database}#{self.table}",)

    @property
    def server(self) -> str | None:
        return database_name(self.database) if is_postgres(self.database) else None

    @property
    def package(self) -> str:
        return "postgres" if is_postgres(self.database) else self.kind

    @property
    def databases(self) -> tuple[str, ...]:
        return () if self.server else (self.database,)

    @property
    def output_directories(self) -> dict[str, str]:
        return {self.backup_dir: "backup_dir"} if self.backup and self.backup_dir else {}

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.vacuum and self.server:
            yield "vacuum", "is for SQLite, as PostgreSQL vacuums by itself; set it to false, or remove it"


class S3Policy(ArrangedPolicy):
    """The kind whose items are the objects beneath a prefix of a bucket."""

    root: str = key(f.S3_ROOT, ..., "The bucket and the prefix to clean, like `s3://backups/db`.", is_per_policy=True)
    # An object of the same name on another server is another item.
    endpoint: str | None = key(
        f.ENDPOINT, None, "The server, such as `https://s3.example.org`.", unset="AWS", is_how_items_go=True
    )
    region: str | None = key(f.TEXT, None, "The bucket's region, where the server needs one.")
    profile: str | None = key(f.TEXT, None, "A profile in `credentials_file`, or else in the user's AWS config.")
    credentials_file: str | None = key(
        f.PATH, None, "An AWS credentials file, which is then the only source of credentials."
    )

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.root,)

    @property
    def server(self) -> str:
        return f"s3://{split_url(self.root)[0]}" + (f" at {self.endpoint}" if self.endpoint else "")

    @property
    def input_files(self) -> dict[str, str]:
        return {self.credentials_file: "credentials_file"} if self.credentials_file else {}

    @property
    def prefix(self) -> str:
        """What every key starts with: nothing, or whole segments and a slash."""
        return split_url(self.root + "/")[1]

    def overlaps(self, url: str) -> bool:
        """Whether a URL is in, at or above the root."""
        return f"{url}/".startswith(f"{self.root}/") or f"{self.root}/".startswith(f"{url}/")

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            for word in value if isinstance(value, tuple) else filter(None, [value]):
                if word not in choices:
                    yield name, f.not_one_of(word, choices)
        if self.allow_tier:
            yield "allow_tier", "areas are directories on this host, and no bucket lies in one; remove the key"
        if self.region and not self.region.replace("-", "").isalnum():
            yield "region", 'is not the name of a region; write it like "eu-central-1"'
