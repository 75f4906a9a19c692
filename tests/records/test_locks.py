from contextlib import closing

import pytest

from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop
from sweeper.records.locks import Locks


@pytest.mark.parametrize(
    ("held", "wanted", "waits"),
    [
        ("s3://backups/db", "s3://backups/db", True),
        ("s3://backups", "s3://backups/db/daily", True),
        ("s3://backups/db/daily", "s3://backups/db", True),
        ("s3://backups/db", "s3://backups/db-old", False),
        ("s3://backups", "s3://other", False),
        ("s3://backups/db", "/", False),
        ("/srv/data", "/", True),
    ],
)
def test_only_nested_keys_take_turns(tmp_path, held, wanted, waits):
    with closing(Locks(str(tmp_path), Stop())) as first, closing(Locks(str(tmp_path), Stop())) as second:
        first.lock_paths([held], 0)
        if waits:
            with pytest.raises(SweeperError, match="another policy held this root"):
                second.lock_paths([wanted], 0)
        else:
            second.lock_paths([wanted], 0)
