"""MinIO and SeaweedFS on loopback, with dummy credentials."""

import json
import os
from contextlib import contextmanager

from tests.servers.support import Server, free_ports, program

KEY, SECRET = "dummy-key", "dummy-secret-5f0c2e"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
}


def isolated(environment):
    """Returns an environment with the dummy credentials, and with no other AWS setting or proxy."""
    kept = {key: value for key, value in environment.items() if not key.startswith("AWS_")}
    return {key: value for key, value in kept.items() if not key.lower().endswith("_proxy")} | ENVIRONMENT


def client_for(endpoint, attempts=6):
    """Returns a client to set tests up with. It retries, as SeaweedFS can answer a bucket's first upload with a 500."""
    import boto3
    from botocore.config import Config

    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    retries = {"mode": "standard", "total_max_attempts": attempts}
    config = Config(retries=retries, proxies={}, request_checksum_calculation="when_required")
    return boto3.client("s3", endpoint_url=endpoint, config=config, **keys)


def _minio(home, ports):
    options = ["--quiet", "--certs-dir", home / "certs", "--address", f"127.0.0.1:{ports[0]}"]
    switches = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_CI_CD": "1"}
    command = [program("minio", "s3-servers"), "server", *options, home / "data"]
    return command, {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, **switches}


def _seaweedfs(home, ports):
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
    listeners = [f"{part}.port{suffix}" for part in ("s3", "master", "volume", "filer") for suffix in ("", ".grpc")]
    options = {
        **dict(zip(listeners, ports, strict=True)),
        "dir": home,
        "ip": "127.0.0.1",  # or it listens on the host's outside address
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 2000,  # each bucket takes volumes
        "volume.minFreeSpace": 0,
        "filer.localSocket": home / "filer.sock",
        "s3.localSocket": home / "s3.sock",
        "s3.port.iceberg": 0,
        "s3.config": home / "s3.json",
    }
    words = (f"-{key}={value}" for key, value in options.items())
    return [program("weed", "s3-servers"), "server", "-filer", "-s3", *words], {}


SERVERS = {"minio": _minio, "seaweedfs": _seaweedfs}


@contextmanager
def running(name, home):
    """Yields the endpoint of a new server that keeps its data in `home`."""
    ports = free_ports(8)
    command, variables = SERVERS[name](home, ports)
    endpoint = f"http://127.0.0.1:{ports[0]}"
    client = client_for(endpoint, attempts=1)

    def can_store():
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket="ready")
        return client.put_object(Bucket="ready", Key="ready", Body=b"x")

    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "AWS_EC2_METADATA_DISABLED": "true", **variables}
    server = Server(command, home / "server.log", env=environment, cwd=home).wait_until(can_store)
    try:
        yield endpoint
    finally:
        server.stop()
