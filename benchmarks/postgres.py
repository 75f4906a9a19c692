"""Half of 1,000,000 PostgreSQL rows, against one DELETE statement. Needs scripts/install-postgres-servers.sh."""

import re
import shutil
import sys
from pathlib import Path

from benchmarks import tools
from benchmarks.bench import Row
from benchmarks.measure import alternate, peak_pss
from tests.servers.postgres.servers import Postgres
from tests.servers.support import TOOLS

CONFIG = """
[settings]
audit_log = "audit.log"
state_dir = "state"

[policy.events]
kind = "rows"
database = "{url}"
table = "events"
time_column = "at"
max_age = "30d"
"""
FILL = """
    CREATE TABLE events (id bigint PRIMARY KEY, at timestamptz, payload text);
    INSERT INTO events SELECT i, now() - CASE WHEN i <= {due} THEN 400 ELSE 20 END * interval '1 day'
        + i * interval '50 ms', lpad(i::text, 80, '0') FROM generate_series(1, {total}) i
"""
DELETE = "DELETE FROM events WHERE at < now() - interval '30 days'"
# Runs the command, and writes down how long each transaction took, from before its BEGIN until after its end.
TIMED = """
import contextlib, sys, time
from sweeper.cli.main import main
from sweeper.databases.postgres import PostgresSession
record, original = open(sys.argv.pop(1), "w", buffering=1), PostgresSession._transaction
@contextlib.contextmanager
def timed(*arguments):
    began = time.perf_counter()
    with original(*arguments):
        yield
    print(time.perf_counter() - began, file=record)
PostgresSession._transaction = timed
main()
"""


def postgres(bench):
    if not (TOOLS / "postgres-servers").exists():
        yield Row("PostgreSQL", "not run: see scripts/install-postgres-servers.sh")
        return
    server = Postgres(parent=Path(bench.home).parent)
    try:
        yield from _measure(bench, server)
    finally:
        server.close()


def _measure(bench, server):
    total, home, url = bench.scaled(1_000_000), Path(bench.home), server.url("app", "admin")
    due, config = total // 2, home / "sweeper.toml"
    config.write_text(CONFIG.format(url=url))
    config.chmod(0o644)
    with server.connect() as admin:
        admin.execute("CREATE DATABASE whole")
    with server.connect("whole") as admin:
        admin.execute(FILL.format(due=due, total=total))
        admin.execute("VACUUM ANALYZE events")

    def restore():
        (home / "audit.log").unlink(missing_ok=True)
        shutil.rmtree(home / "state", ignore_errors=True)
        with server.connect() as admin:
            admin.execute("DROP DATABASE IF EXISTS app WITH (FORCE)")
            admin.execute("CREATE DATABASE app TEMPLATE whole STRATEGY file_copy")

    def check(name):
        with server.connect("app") as admin:
            if admin.execute("SELECT min(id), max(id), count(*) FROM events").fetchone() != (
                due + 1,
                total,
                total - due,
            ):
                sys.exit(f"{name} left the wrong survivors")
        if name != "DELETE":
            logged = re.findall("DELETED: .*#events/(.*)", (home / "audit.log").read_text())
            if sorted(map(int, logged)) != list(range(1, due + 1)):
                sys.exit(f"{name} listed the wrong rows")

    arguments, title = ["-c", config, "--execute"], f"{due:,} of {total:,} PostgreSQL rows, with their backup"
    psql = ["env", f"LD_LIBRARY_PATH={server.env['LD_LIBRARY_PATH']}", server.bin / "psql", "-X", url]
    commands = {"DELETE": [*psql, "-c", DELETE], "--execute": [tools.SWEEPER, *arguments]}
    timings = alternate(commands, bench.rounds, bench.output, restore, check)
    ours, peers = timings["--execute"], timings["DELETE"]
    yield Row(title, str(ours), f"DELETE {peers}", f"{ours.median / peers.median:.2f}")

    alternate({"timed": [sys.executable, "-c", TIMED, home / "times", *arguments]}, 1, bench.output, restore, check)
    longest = max(map(float, (home / "times").read_text().split()))
    yield Row(f"{title}, the longest transaction", f"{longest:.2f} s")

    restore()
    megabytes = peak_pss(commands["--execute"]) / 1e6
    check("memory")
    yield Row(f"{title}, peak memory", f"{megabytes:.0f} MB")
