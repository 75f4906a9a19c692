"""Any primary key names its row, and only that row."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeper.stores.sql import keys
from tests.support.databases import Db, row_names

ODD = [1, "1", b"1", 1.5, "1.5", 1e300, float("-inf"), "-inf", -(2**63), "", b"", "NULL", "a,b", "it's", "'", "x'31'"]
ODD += ["a\nb", "a\0b", "a", "a\\b", "naïve/☃", " ", "007", "'; DROP TABLE t; --", b"\0\xff"]
VALUES = st.integers() | st.floats(allow_nan=False) | st.text("01e+-.,'xtinfNUL\0é") | st.text() | st.binary()


@given(st.lists(st.tuples(VALUES, st.booleans()), min_size=1, max_size=3))
def test_name_leads_back_to_the_key(parts):
    values = [value for value, _ in parts]
    key = [keys.KeyColumn("c", textual=textual and isinstance(value, str | bytes)) for value, textual in parts]
    name = keys.name_of(key, values)
    assert name
    assert "\0" not in name
    assert list(map(repr, keys.parameters(key, name)[::2])) == list(map(repr, values))


@given(st.lists(st.integers()) | st.lists(st.text("01.-,'NUL\0é", max_size=4)) | st.lists(VALUES), st.booleans())
def test_a_column_is_spelt_as_its_values_are(values, textual):
    assert keys.spell_all(values, textual) == [keys.spell(value, textual) for value in values]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
@pytest.mark.parametrize("suffix", ["", "WITHOUT ROWID"])
def test_odd_keys_are_told_apart(world, suffix, encoding):
    table = f"(a, b, at, PRIMARY KEY (b DESC, a)) {suffix}"
    db = Db(world, f"PRAGMA encoding = '{encoding}'; CREATE TABLE t {table}; CREATE TABLE expected {table}")
    rows = [(a, b, db.ago(90 if (i + j) % 2 else 1)) for i, a in enumerate(ODD) for j, b in enumerate(ODD)]
    staying = [row for row in rows if row[2] == db.ago(1)]
    db.insert(rows)
    db.insert(staying, "expected")
    db.policy()
    assert len(set(world.sweep().targets("DELETED"))) == len(rows) - len(staying)
    assert db.column("SELECT count(*) FROM t") == [len(staying)]
    assert db.column("SELECT * FROM expected EXCEPT SELECT * FROM t") == []


@pytest.mark.parametrize(
    ("column", "old", "new", "name"),
    [
        ("id TEXT PRIMARY KEY", "'007'", "'7'", "007"),
        ("id PRIMARY KEY", "'7'", "7", "'7'"),
        ("id BLOB PRIMARY KEY", "x'00ff'", "x'00'", "x'00ff'"),
        ("id REAL PRIMARY KEY", "2", "2.5", "2.0"),
        ("id TEXT PRIMARY KEY", "CAST(x'd6' AS TEXT)", "x'd6'", "\udcd6"),
        ("id COLLATE NOCASE, PRIMARY KEY (id COLLATE BINARY)", "'a'", "'A'", "a"),
        ("id", "'same'", "'same'", "1"),
        ("rowid", "5", "1", "1"),
    ],
)
def test_row_is_logged_under_its_key(world, column, old, new, name):
    db = Db(world, f"CREATE TABLE t (at, {column})")
    db.script(f"INSERT INTO t VALUES ({db.ago(90)}, {old}), ({db.ago(1)}, {new})")
    db.policy()
    assert row_names(world.sweep().targets("DELETED")) == [name]
    assert db.column("SELECT at FROM t") == [db.ago(1)]


def test_text_that_is_not_utf_8_late_in_a_table_loses_and_repeats_no_row(world):
    db = Db(world).fill(6000)
    db.script("UPDATE t SET note = CAST(x'd6' AS TEXT) WHERE id BETWEEN 5500 AND 5509")
    db.policy(max_age=None, keep_last=2, group_by='"note"')
    assert len(world.sweep().targets("DELETED")) == 5996
    assert db.column() == [5508, 5509, 5999, 6000]


def test_rows_with_a_null_key_stay(world):
    db = Db(world, "CREATE TABLE t (id TEXT PRIMARY KEY, at)")
    db.insert([(None, db.ago(90)), (None, db.ago(1)), ("NULL", db.ago(90))])
    db.policy()
    ran = world.sweep()
    assert row_names(ran.targets("SKIPPED (unreadable")) == ["NULL"]
    assert db.column() == [None, None]


def test_names_in_the_config_stay_data(world):
    table, column = 't`; DROP TABLE "u"; --', "at?] `x"
    schema = 'CREATE TABLE "t`; DROP TABLE ""u""; --" ("select" PRIMARY KEY, "at?] `x"); CREATE TABLE u (id)'
    db = Db(world, schema, relative="a?mode=rwc#%41 '/app.db")
    db.insert([(1, db.ago(90)), (2, db.ago(1))], '"t`; DROP TABLE ""u""; --"')
    db.policy(table=f"'{table}'", time_column=f"'{column}'", group_by=f"'{column}'", vacuum="true")
    assert world.sweep().targets("DELETED") == [f"{db.path}#{table}/1"]
    assert db.column('SELECT * FROM "t`; DROP TABLE ""u""; --"') == [2]
    assert db.column("SELECT count(*) FROM u") == [0]
