"""A real PostgreSQL and a real PgBouncer, on loopback, with dummy passwords."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg

from tests.servers.support import Server, free_ports, program
from tests.support import users

PASSWORD = "dummy-Pa55"
_AS_NOBODY = {**users.credentials(users.NOBODY), "cwd": "/"}  # neither server runs as root


class Postgres:
    """The superuser `admin` needs no password. Every other role does."""

    def __init__(self, *options, primary=None, parent=None):
        """With `primary`, it is a replica of that server."""
        tools = Path(program("postgres", "postgres-servers")).parents[1]
        self.home = Path(tempfile.mkdtemp(prefix="sweeper-test-postgres-", dir=parent))
        self.home.chmod(0o755)
        if os.geteuid() == 0:
            os.chown(self.home, users.NOBODY, users.NOBODY)
        if subprocess.run(["test", "-x", tools / "bin/postgres"], **_AS_NOBODY).returncode:  # it lies in root's home
            tools = shutil.copytree(tools, self.home / "tools", symlinks=True)
        self.bin, self.data, (self.port,) = tools / "bin", self.home / "data", free_ports()
        self.env = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(tools / "libraries"), "LC_ALL": "C"}
        self._options = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "jit=off", *options]
        if primary:
            self._run("pg_basebackup", "-d", primary.url("postgres", "admin"), "-D", self.data, "-RN", "-cfast")
        else:
            self._run("initdb", "-D", self.data, "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync")
            rules = ("all admin 127.0.0.1/32 trust", "replication admin 127.0.0.1/32 trust", "all all 127.0.0.1/32 md5")
            (self.data / "pg_hba.conf").write_text("".join(f"host {rule}\n" for rule in rules))
        self.start()
        if not primary:
            with self.connect() as admin:
                admin.execute(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")

    def url(self, database, user="app"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres", user="admin", autocommit=True):
        return psycopg.connect(self.url(database, user), password=PASSWORD, autocommit=autocommit)

    def start(self):
        command = [self.bin / "postgres", "-D", self.data, "-p", self.port, *(f"-c{each}" for each in self._options)]
        self.server = Server(command, self.home / "log", signal.SIGQUIT, env=self.env, **_AS_NOBODY)
        self.server.wait_until(lambda: self.connect().close() is None)

    def kill(self):
        """Ends all its processes at once, so that what they had not written is lost."""
        main = psutil.Process(self.server.process.pid)
        main.suspend()
        children = main.children()
        for process in (*children, main):
            process.kill()
        self.server.process.wait()

    def load(self, script, database):
        """The command that docs/reference/kinds.md gives for a backup."""
        command = [self.bin / "psql", "-X", "-f", script, self.url(database)]
        return subprocess.run(command, env={**self.env, "PGPASSWORD": PASSWORD}, capture_output=True, text=True)

    def close(self):
        self.server.stop()
        shutil.rmtree(self.home)

    def _run(self, name, *arguments):
        subprocess.run([self.bin / name, *arguments], env=self.env, check=True, stdout=subprocess.DEVNULL, **_AS_NOBODY)


def start_pgbouncer(postgres):
    """Returns a pooler in transaction mode and its port. All its clients share one connection to the server."""
    (port,) = free_ports()
    (postgres.home / "users.txt").write_text(f'"app" "{PASSWORD}"\n')
    (config := postgres.home / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = {postgres.home}/users.txt\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    server = Server([postgres.bin / "pgbouncer", config], postgres.home / "pool.log", env=postgres.env, **_AS_NOBODY)
    url = f"postgresql://app:{PASSWORD}@127.0.0.1:{port}/postgres"
    return server.wait_until(lambda: psycopg.connect(url).close() is None), port
