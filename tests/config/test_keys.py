import pytest

from scripts.make_tables import Entry, reference
from sweeper.config.fields import secret_keys
from sweeper.config.keys import keys_of
from sweeper.config.model import SECTIONS
from sweeper.config.policy import KINDS, FilesPolicy, Policy, RowsPolicy, S3Policy

MODELS = [*KINDS.values(), *SECTIONS.values()]
POLICY_KEYS = keys_of(*KINDS.values())


@pytest.mark.parametrize("model", MODELS)
def test_every_field_says_what_it_means(model):
    assert [entry.name for entry in reference(model)] == list(model.model_fields)
    assert all(entry.value and entry.description.endswith(".") for entry in reference(model))


def test_the_reference_has_values_and_defaults_in_words():
    entries = {entry.name: entry for entry in reference(FilesPolicy)}
    assert entries["action"] == Entry(
        "action", "`delete`, `compress` or `move`", "`delete`", "What is done to a due item."
    )
    assert [entries[key][1:3] for key in ("root", "max_age", "review", "match", "active")] == [
        ("list of paths or globs", "required"),
        ("duration", ""),
        ("`true` or `false`", "`false`"),
        ("list of globs", "`*`"),
        ("table", ""),
    ]


def test_only_these_keys_are_not_stored_as_rules():
    timing = {"schedule", "jitter", "timeout", "max_rate", "expect_every"}
    others = {"preset", "scope", "on_change", "ping_url", "backup_dir", "vacuum", "trash_dir"}
    assert {name for name, key in POLICY_KEYS.items() if not key.is_rule} == timing | others


def test_a_key_that_a_kind_lacks_reads_as_its_default():
    rows = RowsPolicy.model_validate({"database": "/d", "table": "t", "time_column": "c", "time_format": "iso"})
    lacking = (POLICY_KEYS.keys() & vars(Policy)) - RowsPolicy.model_fields.keys()
    assert len(lacking) == 6
    assert {key: getattr(rows, key) for key in lacking} == {key: POLICY_KEYS[key].default for key in lacking}
    assert not hasattr(rows, "match")
    bucket = S3Policy.model_validate({"root": "s3://logs/app"})
    for key in ("owner", "exclude_owner", "keep_marker_scope"):
        assert getattr(bucket, key) == POLICY_KEYS[key].default


@pytest.mark.parametrize(("key", "word"), [("type", "symlink"), ("age_from", "ctime"), ("order_by", "own_mtime")])
def test_a_bucket_refuses_what_only_a_filesystem_has(key, word):
    policy = S3Policy.model_validate({"root": "s3://logs/app", "max_age": "1d", key: word})
    [(refused, why)] = policy.conflicts()
    assert refused == key and why.startswith(f"{word!r} is not one of")


def test_no_secret_is_stored_or_recorded():
    secrets = [POLICY_KEYS[name] for name in secret_keys(*KINDS.values())]
    assert secrets and all(not key.is_rule and key.record == "never" for key in secrets)
