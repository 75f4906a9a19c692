import json

import pytest

from sweeper.terminal.documents import json_pieces


@pytest.mark.parametrize("count", [0, 1, 2, 2001])
def test_streamed_records_read_as_json_dumps_would_write_them(count):
    records = [{"path": "},\n        {é", "bytes": number, "guard": None} for number in range(count)]

    def document(items):
        return {"schema": 1, "empty": {}, "policies": {"p": {"items": items, "aborts": [{"guard": ["a"]}]}}}

    assert "".join(json_pieces(document(iter(records)))) == json.dumps(document(records), indent=2)
