"""What must stay with what."""

import pytest

from sweeper.core.ties import Staying, Tie
from sweeper.core.veto import Veto


@pytest.mark.parametrize(
    ("tie", "expected"),
    [
        (Tie("full", 0), Veto("chain", "inc stays")),
        (Tie("full", 2), Veto("set", "inc stays")),
        (Tie("full", 3), None),
        (Tie("other", 0), None),
    ],
)
def test_what_stays_keeps_its_set_and_the_earlier_places(tie, expected):
    staying = Staying()
    staying.add(Tie("full", 2), "/r/inc")
    staying.add(Tie("full", 1), "/r/earlier")
    assert staying.veto(tie) == expected
