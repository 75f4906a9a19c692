"""Every policy key must be drawn by the generator, or say why it need not be."""

from functools import cache

import pytest

from sweeper import SweeperError
from tests.reference.adapter import KINDS
from tests.reference.case import USERS
from tests.reference.generator import draw
from tests.reference.harness import on_disk
from tests.reference.keys import KEYS, Draw

_MOST_CASES = 3000
# To find a rare case sooner: the first policy's kind, the chance of a second, and the work in a git checkout.
_WHERE_TO_LOOK = {
    "kind": ("worktrees", 0, "untracked"),
    "discard_unsaved": ("worktrees", 0, "untracked"),
    "disposable": ("worktrees", 0, "ignored"),
    "delete_branch": ("worktrees", 0, "branch"),
    "timezone": ("rows", 0, None),
    "copytruncate": ("logfile", 0, None),
    "backup": ("paths", 1, None),
    "missing_ok": ("paths", 1, None),
    "backup_dir": ("paths", 1, None),
}
DRAWN = [key for key, entry in KEYS.items() if isinstance(entry, Draw)]


def test_every_key_of_every_kind_has_an_entry():
    known = {key for model in KINDS.values() for key in model.model_fields}
    assert not known - KEYS.keys(), "add these keys to tests/reference/keys.py, and to the model"
    assert not KEYS.keys() - known, "no kind has these keys"


def test_every_kind_and_every_strategy_is_drawn():
    policies = [keys for number in range(200) for keys in _case(number, None, 0.3).policies.values()]
    assert {keys.get("kind", "paths") for keys in policies} == KINDS.keys() - {"s3"}  # see checks/buckets.py
    assert {key for keys in policies for key in keys} == set(DRAWN)


@pytest.mark.slow
@pytest.mark.parametrize("key", DRAWN)
def test_a_drawn_key_changes_what_goes(key):
    if key == "keep_marker_scope" and len(USERS) == 1:
        pytest.skip("only root can make files of several users")
    kind, second, work = _WHERE_TO_LOOK.get(key, (None, 0.3, None))
    cases = (_case(number, kind, second) for number in range(_MOST_CASES))
    policies = ((case, name) for case in cases if {*case.work.values()} == {work} - {None} for name in case.policies)
    assert any(_matters(case, name, key) for case, name in policies if key in case.policies[name])


@cache
def _case(number, kind, second):
    return draw(f"keys/{number}", second, kind).case


def _matters(case, name, key):
    """Whether some policy's plan changes when the key is left out, or is given its other value."""
    with on_disk(case := case.copy()) as site:
        before = site.outcomes()
        del case.policies[name][key]
        if KEYS[key].instead is not None:
            case.policies[name][key] = KEYS[key].instead
        try:
            site.update()
            return site.outcomes() != before
        except SweeperError:  # the other keys need this one
            return False
