"""What needs no server. tests/servers/s3 has the rest."""

import pytest

from sweeper.config.load import load_config
from sweeper.config.s3_urls import is_plain_key
from sweeper.errors import ConfigError
from tests.servers.s3.servers import isolated
from tests.support import seams
from tests.support.world import DAY

LOCAL = '[policy.local]\nroot = "@/data"\nmax_age = "1d"\nmin_keep = 0\n'


def write(world, more="", **keys):
    keys = {"root": '"s3://backups/db"', "endpoint": '"http://127.0.0.1:1"', "keep_last": 1, **keys}
    world.config('[policy.p]\nkind = "s3"\n' + "".join(f"{key} = {value}\n" for key, value in keys.items()) + more)
    world.env = isolated(world.env)


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("root", '"backups/db"', "does not start with s3://"),
        ("root", '"s3://"', "not the name of a bucket"),
        ("root", '"s3://backups/db/../x"', "'..'"),
        ("root", '"s3://backups//db"', "'//'"),
        ("root", '"s3://backups/db-*"', "put the pattern in match"),
        ("root", '"s3://me:hunter2@backups/db"', "must not have a user or a password"),
        ("root", '["s3://me:hunter2@a", "s3://b"]', "must be one URL"),
        ("endpoint", '"https://me:hunter2$x@s3.example.org"', "must be one URL"),
        ("endpoint", '"https://me:hunter2@s3.example.org"', "must not have a user or a password"),
        ("endpoint", '"s3.example.org?token=hunter2"', "is not the address of a server"),
        ("secret_key", '"hunter2"', "unknown key"),
        ("region", '"eu central"', "not the name of a region"),
        ("type", '"symlink"', "is not one of any, dir, file"),
        ("age_from", '"atime"', "is not one of mtime, name"),
        ("age_from", '"name"', "needs a name_format with a date"),
        ("allow_tier", '"evidence_keep"', "no bucket lies in one"),
        *((key, '"1d"', "does not apply to this kind") for key in ("min_free", "trash", "current", "owner", "action")),
    ],
)
def test_a_bad_key_is_refused_without_showing_a_password(world, key, value, advice):
    write(world, **{key: value})
    with pytest.raises(ConfigError) as refusal:
        load_config(str(world.config_file))
    assert f"policy.p.{key}" in str(refusal.value) and advice in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("root", "prefix"),
    [("s3://backups", ""), ("s3://backups/", ""), (" S3://backups/db/ ", "db/"), ("s3://backups/${HOST}", "web/")],
)
def test_a_root_is_whole_segments(world, monkeypatch, root, prefix):
    monkeypatch.setenv("HOST", "web")
    write(world, root=f'"{root}"')
    config = load_config(str(world.config_file))
    assert (config.policies["p"].prefix, config.rules["p"]["root"]) == (prefix, f"s3://backups/{prefix}".rstrip("/"))


def test_which_keys_could_lead_elsewhere():
    plain = ["a", "a/", "a/b", "a/..b", "a../b", ".a/...", "a\\b", "a/..\n"]
    odd = ["/a", "a//b", "a/./b", "a/..", "../a", "a/../", "a\\..\\b", "a/\\b", "a\0", "a\ufffd"]
    assert list(filter(is_plain_key, plain + odd)) == plain


def test_a_forgotten_kind_is_named(world):
    world.policy('root = "s3://backups/db"\nkeep_last = 1')
    assert 'kind = "s3"' in world.run(code=2).err


def test_without_boto3_there_is_one_clear_line_and_local_policies_run(world):
    write(world, LOCAL)
    world.file("data/old", 2 * DAY)
    ran = world.run("--execute", code=1, fresh=True, patch="import sys; sys.modules['boto3'] = None")
    assert ran.out.count("boto3 is not installed; in sweeper's source, run ./install.sh --extras s3") == 1
    assert world.names() == []


def test_a_local_run_imports_no_library_for_s3(world):
    write(world, LOCAL, review="true")
    world.file("data/old", 2 * DAY)
    modules = world.run("--execute", "--policy", "local", fresh=True, env={"PYTHONVERBOSE": "1"}).err
    assert f"import '{seams.making_plan.module}'" in modules and "import 'boto" not in modules
