"""The `s3` kind: deleting against rclone on MinIO, and the memory that a million keys take."""

import hashlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from bisect import bisect_left, bisect_right
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from benchmarks import tools
from benchmarks.bench import Row, compare
from benchmarks.measure import alternate, peak_pss
from tests.servers.s3.servers import client_for, isolated, running
from tests.servers.support import TOOLS

_RCLONE = TOOLS / "s3-servers/bin/rclone"


def s3(bench):
    if not _RCLONE.exists():
        sys.exit("the S3 benchmark needs its servers; run scripts/install-s3-servers.sh")
    with mock.patch.dict(os.environ, isolated(os.environ), clear=True):
        yield _against_rclone(bench, bench.scaled(20_000))
        count = bench.scaled(1_000_000)
        yield _memory(bench, count, 100)
        yield _memory(bench, count, count)  # ties are ranked by name


def _command(bench, endpoint, keys):
    config = Path(tempfile.mkdtemp(dir=bench.home), "s3.toml")  # with shared state, other rules would wait for approval
    config.write_text(
        '[settings]\naudit_log = "audit.log"\nstate_dir = "state"\n'
        f'[policy.p]\nkind = "s3"\nroot = "s3://bench/db"\nendpoint = "{endpoint}"\n{keys}\n'
    )
    return [tools.SWEEPER, "run", "--config", config, "--execute"]


def _against_rclone(bench, count):
    with tempfile.TemporaryDirectory(dir=bench.home) as home, running("minio", Path(home)) as endpoint:
        client = client_for(endpoint)
        client.create_bucket(Bucket="bench")
        client.put_object(Bucket="bench", Key="db-old/kept", Body=b"x")
        stored = Path(home, "data/bench")

        def fill():
            """On one drive an object is a directory, and copying it is far quicker than an upload."""
            for number in range(count):
                os.makedirs(directory := f"{stored}/db/backup-{number:07}.sql.gz")
                shutil.copy2(f"{stored}/db-old/kept/xl.meta", directory)

        def check(name):
            if [each["Key"] for each in client.list_objects_v2(Bucket="bench")["Contents"]] != ["db-old/kept"]:
                sys.exit(f"{name} left the wrong objects")

        remote = ["--config", os.devnull, "--s3-provider", "Minio", "--s3-env-auth", "--s3-endpoint", endpoint]
        commands = {
            "sweeper": _command(bench, endpoint, 'max_age = "1s"\nmin_keep = 0'),
            "rclone": [_RCLONE, "delete", "--min-age", "1s", "--use-server-modtime", *remote, ":s3:bench/db"],
        }
        timings = alternate(commands, bench.rounds, bench.output, fill, check)
    return compare(f"Delete {count:,} objects on MinIO", timings)


def _memory(bench, count, per_second):
    """Loading a real server would take hours, and the memory is the client's, so a stand-in answers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _StandIn) as server:
        server.keys, server.deleted = [f"db/backup-{number:09}.sql.gz" for number in range(count)], 0
        server.per_second = per_second
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            peak = peak_pss(_command(bench, f"http://127.0.0.1:{server.server_port}", f"keep_last = {count // 2}"))
        except subprocess.CalledProcessError:
            sys.exit("sweeper failed on the stand-in")
        finally:
            server.shutdown()
    if server.deleted != count - count // 2:
        sys.exit(f"sweeper deleted {server.deleted} objects")
    title = f"Peak memory, deleting half of {count:,} objects from a stand-in server, {per_second:,} with each time"
    return Row(title, f"{peak / 1e6:.0f} MB")


def _listed(key, number, per_second):
    moment = time.strftime("%FT%TZ", time.gmtime(1_600_000_000 + number // per_second))
    etag = hashlib.md5(key.encode(), usedforsecurity=False).hexdigest()  # a counter would compress too well
    facts = f'<LastModified>{moment}</LastModified><ETag>"{etag}"</ETag><Size>1</Size>'
    return f"<Contents><Key>{key}</Key>{facts}</Contents>"


class _StandIn(BaseHTTPRequestHandler):
    """Lists the same keys for ever, `per_second` uploaded in each second, and counts the deletes."""

    def do_GET(self):
        query, keys = dict(parse_qsl(urlsplit(self.path).query)), self.server.keys
        if "list-type" not in query:
            return self._answer("VersioningConfiguration", "")
        after = query.get("continuation-token") or query.get("start-after", "")
        start = max(bisect_left(keys, query["prefix"]), bisect_right(keys, after))
        page = [key for key in keys[start : start + 1000] if key.startswith(query["prefix"])]
        text = "".join(map(_listed, page, itertools.count(start), itertools.repeat(self.server.per_second)))
        text += f"<NextContinuationToken>{page[-1]}</NextContinuationToken>" if len(page) == 1000 else ""
        return self._answer("ListBucketResult", f"{text}<IsTruncated>{str(len(page) == 1000).lower()}</IsTruncated>")

    def do_POST(self):
        keys = re.findall("<Key>.*?</Key>", self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.deleted += len(keys)
        self._answer("DeleteResult", "".join(f"<Deleted>{key}</Deleted>" for key in keys))

    def _answer(self, tag, text):
        body = f"<{tag}>{text}</{tag}>".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
