"""A secret is given inline or in a file, and shows only when it is asked for."""

import os
import pickle

import pytest
from pydantic_core import ValidationError

from sweeper.config import fields
from sweeper.config.keys import Model, key
from sweeper.config.secret import Secret, SecretError

TOKEN = "hunter2"


class Table(Model):
    password = key(fields.SECRET, None, "")
    urls = key(fields.SECRETS, (), "")
    plain = key(fields.TEXT, None, "")


def parse(directory="/", **keys):
    return Table.model_validate(keys, context={"directory": str(directory)})


def in_file(tmp_path, data, mode=0o600):
    (path := tmp_path / "token").write_bytes(data)
    path.chmod(mode)
    return Secret(file=str(path))


def test_it_shows_only_when_revealed():
    table = parse(password=f" {TOKEN}${{HOME}} ", urls=[TOKEN])
    assert TOKEN not in f"{table!r} {table} {table.password} {table.urls}"
    assert pickle.loads(pickle.dumps(table)).password.reveal() == f"{TOKEN}${{HOME}}"


def test_secret_keys_are_known_by_their_type():
    assert fields.secret_keys(Table) == {"password", "urls"}


def test_a_file_is_found_beside_the_config_and_read_only_when_needed(tmp_path):
    table = parse(tmp_path, urls={"file": "token"})
    in_file(tmp_path, b"# mail\nfirst\n\n  second\n")
    assert [each.reveal_lines() for each in table.urls] == [["first", "second"]]


@pytest.mark.parametrize(("ending", "encoding"), [("", "utf-8"), ("\n", "utf-8"), (" \r\n", "utf-8-sig")])
def test_a_file_means_the_same_however_it_was_saved(tmp_path, ending, encoding):
    assert in_file(tmp_path, (TOKEN + ending).encode(encoding)).reveal() == TOKEN


@pytest.mark.parametrize(
    "value",
    ["", f"{TOKEN}\nx", [TOKEN], 7, {"url": TOKEN}, {"file": f"https://{TOKEN}"}, {"file": "x", "also": TOKEN}],
)
def test_a_refusal_does_not_repeat_the_value(value):
    with pytest.raises(ValidationError, match="write") as refusal:
        parse(password=value)
    assert TOKEN not in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "mode", "cause"),
    [
        (b"\n", 0o600, "is empty"),
        (TOKEN.encode(), 0o620, "other users can write"),
        (TOKEN.encode() * 10_000, 0o600, "over the limit"),
        (b"\xff\xfe" + TOKEN.encode(), 0o600, "is not text"),
        (f"# note\n{TOKEN}".encode("utf-16-le"), 0o600, "save it as UTF-8"),
    ],
    ids=["empty", "writable", "huge", "binary", "utf-16"],
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, data, mode, cause):
    with pytest.raises(SecretError, match=cause) as refusal:
        in_file(tmp_path, data, mode).reveal()
    assert "token" in str(refusal.value) and TOKEN not in str(refusal.value)


def test_a_missing_file_and_a_pipe_are_errors_and_not_waits(tmp_path):
    os.mkfifo(tmp_path / "pipe", 0o600)
    for name, cause in ("missing", "No such file"), ("pipe", "is empty"):
        with pytest.raises(SecretError, match=cause):
            Secret(file=str(tmp_path / name)).reveal()
