"""Knows the directories that only their own program may clean."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from sweeper.commands.init.sample import Entry
from sweeper.errors import UsageError
from sweeper.guards.root import SYSTEM_DIRECTORIES
from sweeper.linux.trace import is_within, with_parents


class Store(NamedTuple):
    what: str
    advice: str
    signs: tuple[str, ...]
    """It has all the names of one of these."""


_SQL = "delete rows or drop tables through the server"
_STORES = (
    Store("a PostgreSQL data directory", _SQL, ("PG_VERSION global", "PG_VERSION base", "PG_VERSION pg_wal")),
    Store("a MySQL data directory", _SQL, ("ibdata1", "mysql.ibd", "aria_log_control", "auto.cnf mysql")),
    Store("MySQL's binary log", "use PURGE BINARY LOGS", ("binlog.index", "mysql-bin.index", "mariadb-bin.index")),
    Store("a MongoDB data directory", "use a TTL index", ("WiredTiger",)),
    Store("a LevelDB or RocksDB database", "delete through its program", ("CURRENT LOCK",)),
    Store("a Prometheus database", "set its retention time", ("wal chunks_head",)),
    Store("a Kafka log directory", "set retention.ms", ("recovery-point-offset-checkpoint",)),
    Store("an Elasticsearch data directory", "delete indices through the server", ("indices _state",)),
    Store("an etcd data directory", "use etcdctl compact", ("member/snap member/wal",)),
    Store("a ZooKeeper data directory", "set autopurge.purgeInterval", ("currentEpoch",)),
    Store("Redis's append-only log", "use BGREWRITEAOF", ("appendonly.aof.manifest",)),
    Store("a Delta Lake table", "use VACUUM", ("_delta_log",)),
    Store("a sparse bundle", "use hdiutil compact", ("bands token Info.plist",)),
    Store("a git repository", "use git gc", ("HEAD objects refs",)),
    Store("a Subversion repository", "use svnadmin", ("format db/fs-type",)),
    Store("a restic repository", "use restic forget --prune", ("config keys snapshots", "config data index keys")),
    Store("a borg repository", "use borg prune", ("config data README",)),
    Store("a Kopia repository", "use kopia policy set", ("kopia.repository.f", "kopia.repository")),
    Store("a pgBackRest repository", "use pgbackrest expire", ("backup.info backup.info.copy", "archive.info")),
    Store("a Proxmox Backup datastore", "use its prune jobs", (".chunks",)),
    Store("an rdiff-backup repository", "use rdiff-backup remove", ("rdiff-backup-data",)),
    Store("Docker's store", "use docker system prune", ("overlay2", "containers image", "containers volumes")),
    Store("a container store", "use podman system prune", ("overlay-layers", "overlay-images")),
    Store("containerd's store", "use crictl rmi --prune", ("io.containerd.content.v1.content",)),
    Store("an image registry", "use its garbage collector", ("blobs repositories", "blobs oci-layout")),
    Store("systemd's journal", "use journalctl --vacuum-time", ("system.journal",)),
)
_CHECKOUT = Store("a git repository", "name a directory of logs or builds in it", (".git",))
_WAL = re.compile(r"0000[0-9A-F]{12}000000[0-9A-F]{2}(?:\.\w+)?")
_SYSTEM_TREES = "/bin /boot /dev /etc /lib /lib64 /nix /proc /sbin /snap /sys /usr/bin /usr/include /usr/lib /usr/lib64"
_SYSTEM_TREES += " /usr/libexec /usr/sbin /usr/share /var/lib/apt /var/lib/dpkg /var/lib/rpm /var/lib/systemd"


def refuse_store(top: str) -> None:
    """Raises `UsageError` if a resolved path is, or lies in, a store or the system."""
    if top in SYSTEM_DIRECTORIES or any(is_within(top, tree) for tree in _SYSTEM_TREES.split()):
        raise UsageError(f"{top} is a system directory; name a directory that holds only disposable items")
    for path in with_parents(top):
        store = _store_at(path, (*_STORES, _CHECKOUT) if path == top else _STORES)
        # PostgreSQL never removes its own text logs.
        if store and not (store is _STORES[0] and os.path.relpath(top, path) in ("log", "pg_log")):
            where = "is" if path == top else f"lies in {path}, which is"
            raise UsageError(f"{top} {where} {_refusal(store)}")


def refuse_wal(top: str, entries: Iterable[Entry]) -> None:
    if any(_WAL.fullmatch(each.name) for each in entries):
        raise UsageError(f"{top} holds PostgreSQL's WAL, which a base backup may need; use pg_archivecleanup")


def store_in(top: str, entry: Entry, *, with_checkouts: bool) -> str | None:
    """Returns the refusal for an entry that is a store."""
    path = os.path.join(top, entry.path)
    store = _store_at(path, (*_STORES, _CHECKOUT) if with_checkouts else _STORES) if entry.is_directory else None
    return f"{path} is {_refusal(store)}" if store else None


def _store_at(path: str, stores: Iterable[Store]) -> Store | None:
    def has(sign: str) -> bool:
        return all(os.access(f"{path}/{name}", os.F_OK) for name in sign.split())

    return next((store for store in stores if any(map(has, store.signs))), None)


def _refusal(store: Store) -> str:
    return f"{store.what}, which deleting files by age would damage; {store.advice}"
