"""The kind whose items are the rows of a table."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from sweeper.config import fields as f
from sweeper.config.keys import Key
from sweeper.config.policy.base import Conflict, Policy
from sweeper.config.postgres_urls import database_name, is_postgres


class RowsPolicy(Policy):
    database: Annotated[f.Database, Key("A SQLite file, or a `postgresql://` URL.", is_per_policy=True, record="text")]
    table: Annotated[f.Text, Key("The table whose rows are the items.", is_per_policy=True, record="text")]
    time_column: Annotated[f.Text, Key("The column that has each row's time.", record="text")]
    time_format: Annotated[
        f.TimeFormat,
        Key(
            "How `time_column` is written. Values that contradict it abort the run.",
            default="required, except for PostgreSQL's timestamps and dates",
            record="text",
        ),
    ] = Field(default="", validate_default=True)
    where: Annotated[
        f.Text | None, Key("An SQL condition. Other rows are neither counted nor touched.", record="sql")
    ] = None
    backup: Annotated[
        f.Flag,
        Key(
            "A verified backup comes before the first deletion, and without one nothing is deleted.",
            is_how_items_go=True,
        ),
    ] = True
    backup_dir: Annotated[
        f.Path | None, Key("Where backups go.", default="under `state_dir`", is_rule=False, record="text")
    ] = None
    backup_keep: Annotated[
        f.PositiveCount,
        Key(
            "How many backups the policy keeps. Old ones go only after a verified new one, and after the deletions.",
            is_how_items_go=True,
        ),
    ] = 5
    vacuum: Annotated[
        f.Flag,
        Key(
            "Shrinks a SQLite file after a run that deletes, if just over twice its size is free. Writers wait "
            "meanwhile.",
            is_rule=False,
        ),
    ] = False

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
    def output_directories(self) -> tuple[str, ...]:
        return (self.backup_dir,) if self.backup and self.backup_dir else ()

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.vacuum and self.server:
            yield "vacuum", "is for SQLite, as PostgreSQL vacuums by itself; set it to false, or remove it"
