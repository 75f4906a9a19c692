"""A batch describes itself, whatever bytes its names hold."""

import os

import pytest

from sweeper.linux.cursor import opened
from sweeper.records import trash_format
from sweeper.records.trash_format import Entries, Header, ManifestError, Parent

HEADER = Header("reports", os.fsdecode(b"/srv/\xff"), "9f2c", 1772330400.0, 1772935200.0)
PARENT = Parent(1, 2, 0o750, 3, 4)
ODD = os.fsdecode(b'caf\xc3\xa9/\xfe"\n\\')
ENTRIES = Entries(["a", "a.sum", ODD], [4096, 0, 512], {1: 0}, {"": PARENT, ODD.partition("/")[0]: PARENT})
NAME = "20260301T020000Z-9f2c-0"


@pytest.fixture
def batch(tmp_path):
    with opened(str(tmp_path)) as trash:
        descriptor = trash_format.create_batch(trash, trash_format.batch_name(HEADER, 0), HEADER, ENTRIES)
    yield descriptor
    os.close(descriptor)


def test_a_manifest_reads_back_as_written(batch):
    assert trash_format.read_header(batch) == HEADER
    assert trash_format.read_entries(batch) == ENTRIES


def test_a_search_passes_over_manifests_that_lack_the_path(batch):
    assert trash_format.read_entries(batch, mentioning=ODD) == ENTRIES
    assert not trash_format.read_entries(batch, mentioning="other").paths


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":1', b'"version":2', "upgrade sweeper"),
        (b'"a.sum"', b'"../a"', "damaged"),
        (b'"a.sum"', b'"/a"', "damaged"),
        (b"[4096,", b"[", "damaged"),
        (b"]}}\n", b"", "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(batch, tmp_path, old, new, message):
    manifest = tmp_path / NAME / "manifest"
    manifest.write_bytes(manifest.read_bytes().replace(old, new))
    with pytest.raises(ManifestError, match=message):
        trash_format.read_entries(batch)


def test_a_batch_is_removed_only_once_it_is_empty(batch, tmp_path):
    (tmp_path / NAME / "2").touch()
    with opened(str(tmp_path)) as trash:
        trash_format.remove_if_empty(trash, NAME)
        assert (trash_format.batch_names(trash), trash_format.entry_numbers(batch)) == ([NAME], [2])
        (tmp_path / NAME / "2").unlink()
        trash_format.remove_if_empty(trash, NAME)
        assert trash_format.batch_names(trash) == []
