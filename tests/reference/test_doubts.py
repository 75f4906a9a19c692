"""The generator must reach every doubt, or agreeing with the model says nothing about it."""

import pytest

from tests.reference import checks
from tests.reference.generator import draw
from tests.reference.model.doubts.quiet import during_a_full_backup
from tests.reference.model.doubts.table import DOUBTS, KEPT

pytestmark = pytest.mark.slow

_MOST_TREES = 600


def test_every_doubt_keeps_something_in_a_case_that_agrees_with_the_model():
    KEPT.clear()
    for number in range(_MOST_TREES):
        checks.agrees_with_the_model(draw(f"doubts/{number}", second=0, kind="paths", share_of_jobs=1), draws=4)
        if not (unreached := [each.__name__ for each in (*DOUBTS, during_a_full_backup) if not KEPT[each.__name__]]):
            break
    assert not unreached
