"""Puts known faults back into sweeper, to show that the checks can fail."""

from dataclasses import replace

import pytest

from sweeper.core.items import Role
from tests.reference import checks
from tests.reference.generator import draw
from tests.support import seams

pytestmark = pytest.mark.slow

_MOST_TREES = 1000
_FOR_TWO_POLICIES = (checks.own_work_renews_nothing, checks.policies_respect_each_other)


def _splitting_as_if(patch, change):
    real = seams.splitting_into_series.get()
    patch.setattr(*seams.splitting_into_series.place, lambda decision: real(change(decision)))


def _without_role(role):
    def change(decision):
        roles = {index: each for index, each in decision.items.roles.items() if each is not role}
        return replace(decision, items=replace(decision.items, roles=roles))

    return change


def marked_items_fill_slots(patch):
    _splitting_as_if(patch, lambda decision: replace(decision, uncounted=set()))


def links_fill_slots(patch):
    _splitting_as_if(patch, _without_role(Role.LINK))


def own_files_fill_slots(patch):
    _splitting_as_if(patch, _without_role(Role.OWN))


def min_keep_does_not_spare_the_newest(patch):
    patch.setattr(*seams.newest_for_floor.place, lambda decision, indexes, count: list(indexes[:count]))


def cleaning_renews_the_item_around(patch):
    patch.setattr(*seams.restoring_mtime.place, lambda descriptor, mtime: None)


def holds_are_ignored(patch):
    patch.setattr(*seams.hold_guard.place, lambda holds, inventories, context: None)


def review_is_ignored(patch):
    patch.setattr(*seams.review_gate.place, lambda draft: ())


def other_roots_and_databases_can_go(patch):
    patch.setattr(*seams.needs_of_other_policies.place, lambda self, directories, except_for: {})


def nothing_waits_for_approval(patch):
    patch.setattr(*seams.screening_for_approval.place, lambda *_: None)


def doubts_keep_nothing(patch):
    patch.setattr(*seams.doubts.place, ())


def every_edit_is_gentle(patch):
    patch.setattr(*seams.edit_is_gentler.place, lambda key, old, new: True)


@pytest.mark.parametrize(
    ("fault", "check", "message"),
    [
        (marked_items_fill_slots, checks.protecting_takes_nothing_more, "adding (marker|hold) .* also takes"),
        (links_fill_slots, checks.only_real_items_count, "changes the fate of"),
        (links_fill_slots, checks.agrees_with_the_model, "but the model has"),
        (own_files_fill_slots, checks.only_real_items_count, "changes the fate of"),
        (min_keep_does_not_spare_the_newest, checks.agrees_with_the_model, "but the model has"),
        (doubts_keep_nothing, checks.agrees_with_the_model, "but the model has"),
        (nothing_waits_for_approval, checks.agrees_with_the_model, "but the model has"),
        (every_edit_is_gentle, checks.gentle_edits_take_nothing_more, "also takes"),
        (cleaning_renews_the_item_around, checks.own_work_renews_nothing, "changed the age of"),
        (holds_are_ignored, checks.agrees_with_the_model, "but the model has"),
        (review_is_ignored, checks.policies_respect_each_other, "reviews"),
        (other_roots_and_databases_can_go, checks.policies_respect_each_other, "fails"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_check_finds_the_fault_without_help_from_the_verifier(monkeypatch, fault, check, message):
    monkeypatch.setattr(*seams.verifier.place, lambda plan, by_rules: None)
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=message):
        for number in range(_MOST_TREES):
            check(draw(f"faults/{number}", second=int(check in _FOR_TWO_POLICIES), kind="paths"))


def test_a_plan_that_the_verifier_refuses_fails_its_case(monkeypatch):
    min_keep_does_not_spare_the_newest(monkeypatch)
    with pytest.raises(AssertionError, match="this is a bug in sweeper"):
        for number in range(_MOST_TREES):
            checks.only_real_items_count(draw(f"faults/{number}", second=0, kind="paths"))
