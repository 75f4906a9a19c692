"""An `s3` policy inside the generated sandbox, with MinIO on the container's loopback."""

import json
import re
import shutil

import pytest

from tests.container.machine import CONFIG, YEARLY, unexpected
from tests.container.test_sandbox import PYTHON, exposure
from tests.servers.s3.servers import KEY, SECRET
from tests.servers.support import program
from tests.support.world import DAY

ENDPOINT = "http://127.0.0.1:9000"
POLICIES = f"""
[policy.offsite]
kind = "s3"
root = "s3://backups/db"
endpoint = "{ENDPOINT}"
credentials_file = "/etc/sweeper/credentials"
order_by = "name"
keep_last = 1
schedule = "{YEARLY}"

[policy.local]
root = "/srv/data"
max_age = "1d"
min_keep = 0
schedule = "{YEARLY}"
"""
UPLOAD = f"""
import boto3, sys
s3 = boto3.Session("{KEY}", "{SECRET}").client("s3", "us-east-1", endpoint_url="{ENDPOINT}")
if not s3.list_buckets()["Buckets"]:
    s3.create_bucket(Bucket="backups")
for name in sys.argv[1:]:
    s3.put_object(Bucket="backups", Key="db/" + name, Body=b"x")
print(*(each["Key"] for each in s3.list_objects_v2(Bucket="backups")["Contents"]))
"""
# Runs in place of the daemon, and does what the process of one run does first.
PROBE = f"""
import re, socket, sys
from sweeper.arming.sandbox import narrow_sandbox
from sweeper.config.load import load_config
narrow_sandbox(load_config("{CONFIG}"), sys.argv[1])
try:
    has_network = bool(socket.socket())
except OSError:
    has_network = False
print(sys.argv[1], has_network, re.search("CapPrm:.0*(.*)", open("/proc/self/status").read())[1] != "")
"""


@pytest.fixture
def upload(machine):
    shutil.copy(program("minio", "s3-servers"), machine.disk / "srv/minio")
    variables = (f"MINIO_ROOT_USER={KEY}", f"MINIO_ROOT_PASSWORD={SECRET}", "MINIO_UPDATE=off", "MINIO_CI_CD=1")
    server = ("/srv/minio", "server", "--quiet", "--certs-dir", "/srv/certs", "--address", "127.0.0.1:9000", "/srv/s3")
    machine.run(
        "systemd-run", "--unit=holder-minio", "--description=MinIO", "env", *variables, "MINIO_BROWSER=off", *server
    )
    yield lambda *names: machine.run(PYTHON, "-c", UPLOAD, *names, code=None, env={"AWS_EC2_METADATA_DISABLED": "true"})
    machine.run(PYTHON, "-m", "pip", "uninstall", "--yes", "boto3")  # or later upgrades would keep the extra


def test_only_the_remote_policy_has_a_network_and_only_the_local_one_capabilities(machine, upload):
    machine.sh("/root/install.sh --wheels /root/wheels --extras s3")
    machine.wait_for(lambda: upload("1", "2").code == 0)
    machine.write(CONFIG, POLICIES)
    credentials = f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    machine.write("/etc/sweeper/credentials", credentials, 0o600)
    no_metadata = "[Service]\nEnvironment=AWS_EC2_METADATA_DISABLED=true\n"
    machine.write("/srv/test.conf", no_metadata)
    for unit in ("sweeper", "sweeper@"):
        machine.sh(f"install -D -m 644 /srv/test.conf /run/systemd/system/{unit}.service.d/test.conf")
    machine.disk.file("srv/data/old", 2 * DAY)

    machine.sh("sweeper arm timer --execute")
    machine.start_run("offsite")
    assert (upload().out, machine.deleted()) == ("db/2\n", ["s3://backups/db/1"])
    assert machine.show("sweeper@offsite.service", "CapabilityBoundingSet") == ""
    assert machine.show("sweeper@local.service", "PrivateNetwork") == "yes"
    assert exposure(machine, "sweeper@offsite.service") <= 2.1
    assert SECRET not in machine.sh("cat /etc/systemd/system/sweeper*.d/* /etc/systemd/system/sweeper@.*").out

    upload("3")
    machine.sh("sweeper arm daemon --execute")
    machine.write("/srv/probe.py", PROBE)
    probes = "".join(f"ExecStartPre={PYTHON} /srv/probe.py {name}\n" for name in ("offsite", "local"))
    machine.write("/srv/probe.conf", f"[Service]\n{probes}")
    machine.sh("install -m 644 /srv/probe.conf /run/systemd/system/sweeper.service.d/probe.conf")
    machine.sh("systemctl stop sweeper; find /var/lib/sweeper -type f ! -name daemon.json -delete")
    state = machine.disk / "var/lib/sweeper/daemon.json"
    long_ago = dict.fromkeys(("offsite", "local"), machine.disk.now - 800 * DAY)  # so both have missed a run
    state.write_text(json.dumps(json.loads(state.read_text()) | {"since": long_ago}))
    machine.sh("systemctl daemon-reload; systemctl start sweeper")
    machine.wait_for(lambda: len(machine.deleted()) == 3)
    assert (upload().out, machine.disk.names("srv/data"), unexpected(machine.audit())) == ("db/3\n", [], [])
    assert re.findall(r"(?m)^\w+ (?:True|False).*", machine.journal()) == ["offsite True False", "local False True"]
    assert SECRET not in machine.journal()
