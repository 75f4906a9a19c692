"""Runs each check on drawn cases. `make test-long` runs many more.

A case is one tree with one config. Most checks get several from a tree, by changing keys or adding files.
"""

import pytest

from tests.reference import checks
from tests.reference.generator import drafts


@pytest.mark.slow
@pytest.mark.parametrize("check", checks.SIZES, ids=lambda check: check.__name__)
def test_every_case_passes(check):
    cases, second = checks.SIZES[check]
    drawn = drafts(f"{check.__name__}/0", second)
    while cases > 0:
        cases -= check(next(drawn))
