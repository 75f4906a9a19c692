"""Half of 600,000 SQLite rows, against one DELETE statement, and how long a writing application has to wait."""

import os
import re
import shutil
import sqlite3
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks import tools
from benchmarks.bench import Row
from benchmarks.measure import alternate

DAY = 86400
CONFIG = """
[settings]
audit_log = "audit.log"
state_dir = "state"

[policy.events]
kind = "rows"
database = "app.db"
table = "events"
time_column = "at"
time_format = "{time_format}"
max_age = "30d"
backup = false
"""
PEER = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 60, isolation_level=None).execute(sys.argv[2])"
TIMES = {"unix": "{}", "iso": "datetime({}, 'unixepoch')"}


def _build(path, total, stored):
    """The older half is due. `stored` turns seconds into the column's value."""
    seconds = f"{int(time.time())} - CASE WHEN i <= {total // 2} THEN 400 ELSE 20 END * {DAY} + i * {DAY} / {total}"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"""
            CREATE TABLE events (id INTEGER PRIMARY KEY, at, payload TEXT);
            CREATE TABLE heartbeats (at REAL);
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {total})
            INSERT INTO events SELECT i, {stored.format(seconds)}, printf('%080d', i) FROM n;
            PRAGMA journal_mode = wal;
        """)


@contextmanager
def _writer(path):
    """An application that writes every 10 ms. Gives the list of its waits for the write lock."""
    done, waits = threading.Event(), []

    def write():
        with closing(sqlite3.connect(path, timeout=600, isolation_level=None)) as connection:
            while not done.wait(0.01):
                started = time.monotonic()
                connection.execute("BEGIN IMMEDIATE")
                waits.append(time.monotonic() - started)
                connection.execute("INSERT INTO heartbeats VALUES (?)", [started])
                connection.execute("COMMIT")

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


def _measure(bench, time_format):
    total, home = bench.scaled(600_000), Path(bench.home, time_format)
    due, database, config = total // 2, home / "app.db", home / "sweeper.toml"
    home.mkdir()
    config.write_text(CONFIG.format(time_format=time_format))
    config.chmod(0o644)
    _build(home / "full.db", total, TIMES[time_format])
    cutoff = TIMES[time_format].format(int(time.time()) - 30 * DAY)
    commands = {
        "DELETE": [sys.executable, "-c", PEER, database, f"DELETE FROM events WHERE at < {cutoff}"],
        "dry run": [tools.SWEEPER, "-c", config],
        "--execute": [tools.SWEEPER, "-c", config, "--execute"],
    }

    def restore():
        for name in ("audit.log", "app.db-wal", "app.db-shm"):
            (home / name).unlink(missing_ok=True)
        shutil.copy(home / "full.db", database)
        with database.open("rb") as file:
            os.fsync(file.fileno())

    def check(name):
        first = 1 if name == "dry run" else due + 1
        with closing(sqlite3.connect(database)) as connection:
            left = connection.execute("SELECT min(id), max(id), count(*) FROM events").fetchone()
        if left != (first, total, total - first + 1):
            sys.exit(f"{name} left the wrong survivors")
        if name != "DELETE":
            log = Path(bench.output) if name == "dry run" else home / "audit.log"
            if sorted(map(int, re.findall("#events/(.*)", log.read_text()))) != list(range(1, due + 1)):
                sys.exit(f"{name} listed the wrong rows")

    title = f"{due:,} of {total:,} rows, {time_format} times"
    timings = alternate(commands, bench.rounds, bench.output, restore, check)
    for name in ("dry run", "--execute"):
        ratio = timings[name].median / timings["DELETE"].median
        yield Row(f"{title}, {name}", str(timings[name]), f"DELETE {timings['DELETE']}", f"{ratio:.2f}")

    longest = {}  # in runs of their own, since the writer would slow the timed ones
    for name in ("--execute", "DELETE") * bench.rounds:
        restore()
        with _writer(database) as waits:
            alternate({name: commands[name]}, 1, bench.output)
        check(name)
        longest[name] = max(longest.get(name, 0), *waits)
    ours, peers = longest["--execute"], f"DELETE {longest['DELETE']:.2f} s"
    yield Row(f"{title}, a writer's longest wait", f"{ours:.2f} s", peers)


def rows(bench):
    for time_format in TIMES:
        yield from _measure(bench, time_format)
