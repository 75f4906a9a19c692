"""Knows the directories that only their own program may clean."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from sweeper._text import with_parents
from sweeper.commands.init.layout import SeenEntry
from sweeper.errors import UsageError
from sweeper.guards.root import SYSTEM_DIRECTORIES, SYSTEM_TREES
from sweeper.linux.trace import is_within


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
    Store("a Kafka log directory", "set retention.ms", ("recovery-point-offset-checkpoint", "leader-epoch-checkpoint")),
    Store("an Elasticsearch data directory", "delete indices through the server", ("indices _state",)),
    Store("an etcd data directory", "use etcdctl compact", ("member/snap member/wal",)),
    Store("a ZooKeeper data directory", "set autopurge.purgeInterval", ("currentEpoch",)),
    Store("Redis's append-only log", "use BGREWRITEAOF", ("appendonly.aof.manifest",)),
    Store("a Delta Lake table", "use VACUUM", ("_delta_log",)),
    Store("a Hudi or Iceberg table", "expire its snapshots", (".hoodie", "metadata/version-hint.text")),
    Store("a ClickHouse table", "give the table a TTL", ("format_version.txt detached",)),
    Store("an Elasticsearch snapshot repository", "use its snapshot lifecycle", ("index.latest indices",)),
    Store("MinIO's store", 'clean it through its API, with kind = "s3"', (".minio.sys",)),
    Store("Nextcloud's data directory", "use its retention rules", (".ocdata", ".ncdata")),
    Store("a Nexus blob store", "use its cleanup policies", ("content metadata.properties",)),
    Store("a reprepro archive", "use reprepro remove", ("conf/distributions db",)),
    Store("an OSTree repository", "use ostree prune", ("config objects refs",)),
    Store("an IPFS repository", "use ipfs repo gc", ("blocks datastore_spec",)),
    Store("certbot's directory", "use certbot delete", ("archive live renewal",)),
    Store("a Maildir", "expunge mail through its server, as with doveadm expunge", ("cur new tmp",)),
    Store("a sparse bundle", "use hdiutil compact", ("bands token Info.plist",)),
    Store("a git repository", "use git gc", ("HEAD objects refs",)),
    Store("a Subversion repository", "use svnadmin", ("format db/fs-type",)),
    Store("a restic repository", "use restic forget --prune", ("config keys snapshots", "config data index keys")),
    Store("a borg repository", "use borg prune", ("config data README",)),
    Store("a Kopia repository", "use kopia policy set", ("kopia.repository.f", "kopia.repository")),
    Store("a pgBackRest repository", "use pgbackrest expire", ("backup.info backup.info.copy", "archive.info")),
    Store("a Barman catalog", "set its retention_policy", ("base wals",)),
    Store("a WAL-G store", "use wal-g delete retain", ("basebackups_005",)),
    Store("a Duplicacy storage", "use duplicacy prune", ("chunks config snapshots",)),
    Store("BackupPC's store", "set FullKeepCnt", ("cpool pc",)),
    Store("Timeshift's store", "set its snapshot levels", ("snapshots snapshots-daily",)),
    Store("a Hyper Backup vault", "use its rotation", ("SynologyHyperBackup.bkpi",)),
    Store("a snapper snapshot", "use snapper cleanup", ("info.xml snapshot",)),
    Store("a Proxmox Backup datastore", "use its prune jobs", (".chunks",)),
    Store("an rdiff-backup repository", "use rdiff-backup remove", ("rdiff-backup-data",)),
    Store("Docker's store", "use docker system prune", ("overlay2", "containers image", "containers volumes")),
    Store("a container store", "use podman system prune", ("overlay-layers", "overlay-images")),
    Store("containerd's store", "use crictl rmi --prune", ("io.containerd.content.v1.content",)),
    Store("an image registry", "use its garbage collector", ("blobs repositories", "blobs oci-layout")),
    Store("systemd's journal", "use journalctl --vacuum-time", ("system.journal",)),
)
_CHECKOUT = Store("a git repository", "name a directory of logs or builds in it", (".git",))
_OWNED_NAMES = {
    r"0000[0-9A-F]{12}000000[0-9A-F]{2}(?:\.\w+)?": (
        "PostgreSQL's WAL, which a base backup may need; use pg_archivecleanup"
    ),
    r".*-bin\.\d{6}|binlog\.\d{6}": "MySQL's binary log, which a replica or a restore may need; use PURGE BINARY LOGS",
    r".*\.d(?:list|block|index)\.(?:zip|7z)(?:\.\w+)?": (
        "a Duplicati backup, whose versions share their blocks; set its retention policy"
    ),
    r"duplicity-(?:full|inc|new)[-.].*": "duplicity's chains; use duplicity remove-older-than",
    r".*\.vrb": "Veeam's reverse increments, each of which needs all later ones; set the job's retention",
    r"(?:Vol|Full|Inc|Incremental|Diff|Differential)-?\d{4}": (
        "Bacula's or Bareos's volumes, which its catalog refers to; set Volume Retention"
    ),
    r".*\.(?:mrimgx?|tibx?)": "Macrium's or Acronis's images, which build on each other; set the job's retention",
    r".*\.nbk": "Firebird's nbackup levels, which build on each other; write a policy with chain_start by hand",
    r"\d+_\d+_\d{9,10}\.(?:dbf|arc)|o1_mf_.*": "Oracle's recovery files; use RMAN's DELETE OBSOLETE",
    r"(?:.*[-_.])?(?:[0-9a-v]{8}(?:_\d+)?_\d+_\d+|c-\d{6,10}-\d{8}-[0-9a-f]{2})\.bkp": (
        "RMAN's backup pieces, which build on each other; use RMAN's DELETE OBSOLETE"
    ),
    r".*-(?:big|bti)-Data\.db": "Cassandra's tables; set a TTL, or use nodetool clearsnapshot",
}
_OWNED_NAME = re.compile("|".join(f"({pattern})" for pattern in _OWNED_NAMES))
_SHARED_MEMORY = "/dev/shm/"
_INSTALLED = "/bin /dev /lib /lib64 /nix /sbin /snap /usr/bin /usr/include /usr/lib /usr/lib64 /usr/libexec /usr/sbin"
_INSTALLED += " /usr/share /var/lib/apt /var/lib/dpkg /var/lib/rpm /var/lib/systemd"
_NEVER_PROPOSED = (*SYSTEM_TREES, *_INSTALLED.split())


def refuse_store(top: str) -> None:
    """Raises `UsageError` if a resolved path is, or lies in, a store or the system."""
    in_system = any(is_within(top, tree) for tree in _NEVER_PROPOSED) and not top.startswith(_SHARED_MEMORY)
    if in_system or top in SYSTEM_DIRECTORIES:
        raise UsageError(f"{top} is a system directory; name a directory that holds only disposable items")
    for path in with_parents(top):
        store = _store_at(path, (*_STORES, _CHECKOUT) if path == top else _STORES)
        # PostgreSQL never removes its own text logs.
        if store and not (store is _STORES[0] and os.path.relpath(top, path) in ("log", "pg_log")):
            where = "is" if path == top else f"lies in {path}, which is"
            raise UsageError(f"{top} {where} {_refusal(store)}")


def refuse_owned(top: str, entries: Iterable[SeenEntry]) -> None:
    """Raises `UsageError` for a name that only one program writes, and only that program may delete."""
    for entry in entries:
        if found := _OWNED_NAME.fullmatch(entry.name):
            raise UsageError(f"{top} holds {list(_OWNED_NAMES.values())[(found.lastindex or 1) - 1]}")


def store_in(path: str, *, with_checkouts: bool) -> str | None:
    """Returns the refusal for a directory that is a store."""
    store = _store_at(path, (*_STORES, _CHECKOUT) if with_checkouts else _STORES)
    return f"{path} is {_refusal(store)}" if store else None


def _store_at(path: str, stores: Iterable[Store]) -> Store | None:
    def has(sign: str) -> bool:
        return all(os.access(f"{path}/{name}", os.F_OK) for name in sign.split())

    return next((store for store in stores if any(map(has, store.signs))), None)


def _refusal(store: Store) -> str:
    return f"{store.what}, which only its own program may clean; {store.advice}"
