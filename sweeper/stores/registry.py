"""Finds a kind by its name. Each is a package here, whose modules are imported only when needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sweeper.config.policy import Policy
from sweeper.stores.interface import Kind

if TYPE_CHECKING:
    from sweeper.stores.description import Description

# A name can come from a journal, and must not choose a module.
_PACKAGES = {
    "paths": "sweeper.stores.files",
    "logfile": "sweeper.stores.logs",
    "worktrees": "sweeper.stores.git",
    "rows": "sweeper.stores.sql",
    "postgres": "sweeper.stores.sql",
    "s3": "sweeper.stores.s3",
}


def kind_named(name: str) -> Kind[Any]:
    """Takes a `Policy.package`."""
    kind: Kind[Any] = import_module(f"{_PACKAGES[name]}.kind").KIND
    return kind


def describe(policy: Policy) -> "Description[Policy]":
    """Returns what the views need to know about a policy's kind."""
    description: Description[Policy] = import_module(f"{_PACKAGES[policy.package]}.description").DESCRIPTION(policy)
    return description
