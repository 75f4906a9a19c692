"""What the verifier lets a restore do."""

import pytest

from sweeper.verify.restore import Renames, find_violation


@pytest.mark.parametrize(
    ("destinations", "to", "violation"),
    [
        ([{0: "/r/a", 1: "/r/a.sum"}], None, None),
        ([{0: "/to/a", 1: "/to/a.sum"}], "/to", None),
        ([{0: "/r/a", 1: "/r/a.sum"}], "/to", "not its place"),
        ([{0: "/r/a"}], None, "parted from its companion"),
        ([{2: "/r/b"}], None, "nobody asked"),
        ([{3: "/r/.sweeper-trash/c"}], None, "into a trash"),
        ([{0: "/r/a", 1: "/r/a.sum"}] * 2, None, "two entries"),
    ],
)
def test_the_verifier_checks_a_restore(destinations, to, violation):
    paths = ["a", "a.sum", "b", ".sweeper-trash/c"]
    found = find_violation([Renames("batch", "/r", paths, {1: 0}, [0, 1, 3], each) for each in destinations], to)
    assert found is None if violation is None else violation in found
