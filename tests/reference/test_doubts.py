"""The generator must reach every doubt, or agreeing with the model says nothing about it."""

import pytest

from tests.reference import checks
from tests.reference.generator import draw
from tests.reference.model.doubts.table import DOUBTS, KEPT

pytestmark = pytest.mark.slow

_MOST_TREES = 600


def test_every_doubt_keeps_something_in_a_case_that_agrees_with_the_model():
    KEPT.clear()
    for number in range(_MOST_TREES):
        checks.agrees_with_the_model(draw(f"doubts/{number}", second=0, kind="paths", share_of_jobs=1), draws=4)
        if not (unreached := [doubt.__name__ for doubt in DOUBTS if not KEPT[doubt.__name__]]):
            break
    assert not unreached
