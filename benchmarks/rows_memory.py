"""Peak memory and time for a backlog of SQLite rows, and how long a writing application has to wait.

Usage: python benchmarks/rows_memory.py [--rows 1000000] [--journal wal|delete] [--key integer|uuid] [--cascade]
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

KEYS = {
    "integer": ("INTEGER", "i"),
    "uuid": ("TEXT", "printf('%08x-0000-4000-8000-%012x', i * 2654435761 % 4294967296, i)"),
}
FRESH_ROWS = 1000
CONFIG = """
[settings]
audit_log = "audit.log"
state_dir = "state"

[policy.events]
kind = "rows"
database = "app.db"
table = "events"
time_column = "at"
time_format = "iso"
max_age = "30d"
"""


def build(database: Path, options: argparse.Namespace) -> None:
    key_type, key = KEYS[options.key]
    children = f"""
        CREATE TABLE details (event {key_type} REFERENCES events ON DELETE CASCADE);
        INSERT INTO details SELECT id FROM events;
        CREATE INDEX details_event ON details (event);
    """
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(f"""
            CREATE TABLE events (id {key_type} PRIMARY KEY, at TEXT, payload TEXT);
            CREATE TABLE heartbeats (at REAL);
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {options.rows + FRESH_ROWS})
            INSERT INTO events SELECT {key},
                datetime('now', iif(i > {options.rows}, '-2 days', '-400 days'), (i % 86400) || ' seconds'),
                printf('%080d', i) FROM n;
            {children if options.cascade else ""}
            PRAGMA journal_mode = {options.journal};
        """)


def keep_writing(database: Path, done: threading.Event, waits: list[float]) -> None:
    with closing(sqlite3.connect(database, timeout=600, isolation_level=None)) as connection:
        while not done.wait(0.05):
            started = time.monotonic()
            connection.execute("INSERT INTO heartbeats VALUES (?)", [started])
            waits.append(time.monotonic() - started)


def measure(directory: Path, mode: str, rows: int) -> None:
    done, waits = threading.Event(), [0.0]
    writer = threading.Thread(target=keep_writing, args=(directory / "app.db", done, waits))
    writer.start()
    started = time.monotonic()
    with (directory / "output").open("w") as output:
        command = [sys.executable, "-m", "sweeper", "-c", directory / "sweeper.toml", mode]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
    elapsed = time.monotonic() - started
    done.set()
    writer.join()
    footer = subprocess.check_output(["tail", "-n", "1", directory / "output"], text=True)
    if status or f" deleted={rows} skipped=0 " not in footer:
        sys.exit(f"{mode} did not take every expired row: {footer}")
    print(
        f"{mode:10} peak {usage.ru_maxrss / 1024:.0f} MiB, {elapsed:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU); "
        f"the application wrote {len(waits) - 1} times and waited {max(waits):.2f} s at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--journal", choices=("wal", "delete"), default="wal")
    parser.add_argument("--key", choices=KEYS, default="integer")
    parser.add_argument("--cascade", action="store_true", help="give each row a child in another table")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sweeper-rows-") as name:
        directory = Path(name)
        (directory / "sweeper.toml").write_text(CONFIG)
        (directory / "sweeper.toml").chmod(0o644)
        build(directory / "app.db", options)
        print(f"{options.rows:,} expired rows, {(directory / 'app.db').stat().st_size / 2**20:.0f} MiB")
        for mode in ("--dry-run", "--execute"):
            measure(directory, mode, options.rows)
        with closing(sqlite3.connect(directory / "app.db")) as connection:
            if (left := connection.execute("SELECT count(*) FROM events").fetchone()[0]) != FRESH_ROWS:
                sys.exit(f"{left} rows are left, not {FRESH_ROWS}")


if __name__ == "__main__":
    main()
