"""From a policy's kind to its store, imported only when a policy needs it."""

from importlib import import_module

from sweeper.stores.base import Request, Store

_STORES = {
    "paths": ("paths.store", "PathsStore"),
    "worktrees": ("worktrees.store", "WorktreesStore"),
    "rows": ("rows.store", "RowsStore"),
    "logfile": ("logfile.store", "LogfileStore"),
}


def store_class(kind: str) -> type[Store]:
    module, name = _STORES[kind]
    found: type[Store] = getattr(import_module(f"sweeper.stores.{module}"), name)
    return found


def open_store(request: Request) -> Store:
    return store_class(request.config.policies[request.name].kind)(request)
