"""A few drawn stories, and for each property a story that breaks it once its mechanism is switched off."""

import os
from collections import Counter

import pytest

from tests.reference.case import DAY
from tests.reference.sequences import in_memory
from tests.reference.sequences.play import Violation, play, smallest_violation
from tests.reference.sequences.story import OWN_MARKER, START, Entry, Step, Story, draw
from tests.support import seams


@pytest.mark.slow
def test_drawn_stories_keep_every_property():
    totals = Counter()
    for number in range(16):
        play(draw(f"quick/{number}"), totals)
    ways = ("live to gone", "live to trash", "trash to gone")
    assert totals["kills"] and all(totals[f"entries from {way}"] for way in ways), totals


def test_drawn_roots_in_memory_keep_their_ties():
    totals = Counter()
    for number in range(20):
        in_memory.check_root(f"quick/{number}", totals)
    assert totals["cases in which a part of the root goes"] > totals["cases"] / 3


def test_without_ties_a_root_in_memory_fails():
    with seams.keeping_ties.replaced(lambda *_: None), pytest.raises(AssertionError, match="stays without"):
        test_drawn_roots_in_memory_keep_their_ties()


CHAIN = tuple(
    Entry(f"205002{day}-0300-a-{level}.tar", START - (32 - day) * DAY, is_marked=day == 21)
    for day, level in ((20, "full"), (21, "inc"), (22, "inc"))
)
ALL = {"root": "@/data", "max_age": "1d", "min_keep": 0, "match": "*.tar"}
NONE = ALL | {"max_age": "30d"}
TIED = {"chain_start": "*-full.*", "group_by": "none"}  # or a doubt about the only full backup keeps the chain too
RUN = Step("run", "p")
ADHOC = ("--max-age", "1d", "--min-keep", "0", "--match", "2*.tar")
HOLD = Step("hold", among="live", pick=2)
NO_CLAIMS = {seams.claims_of_other_policy: lambda *_: ()}


def returning(seam, value):
    return {seam: lambda *_, **__: value}


BREAKS = {
    "own chain": (
        "what_stays_keeps_what_it_needs",
        returning(seams.keeping_ties, None),
        {"p": ALL | TIED | {"min_keep": 1, "on_min_keep": "trim"}},
        [RUN],
    ),
    "chain of another": (
        "what_stays_keeps_what_it_needs",
        returning(seams.needed_by_other_policy, set()),
        {"p": ALL | {"exclude": "*-inc.*"}, "q": ALL | TIED},
        [RUN],
    ),
    "chain in the trash": (
        "what_stays_keeps_what_it_needs",
        returning(seams.keeping_ties_in_trash, {}),
        {"p": ALL | TIED | {"trash": "7d"}},
        [RUN, Step("empty", among="trash")],
    ),
    "chain of another in the trash": (
        "what_stays_keeps_what_it_needs",
        returning(seams.ties_of_other_policies, []),
        {"p": ALL | {"trash": "7d"}, "q": ALL | TIED},
        [RUN, Step("empty", among="trash")],
    ),
    "floor": ("floors_bind_every_run", NO_CLAIMS, {"p": ALL, "q": ALL | {"min_age": "30d"}}, [RUN]),
    "marker": ("markers_bind_every_run", NO_CLAIMS, {"p": ALL, "q": ALL | {"keep_marker": OWN_MARKER}}, [RUN]),
    "exclude": (
        "ad_hoc_runs_obey_exclude",
        returning(seams.excluded_by_other_policy, ()),
        {"p": ALL | {"exclude": "*-full.*"}},
        [Step("adhoc", options=ADHOC)],
    ),
    "keep rule": ("the_narrower_policy_decides", NO_CLAIMS, {"p": ALL | {"match": "*.tar*"}, "q": NONE}, [RUN]),
    "narrower": (
        "the_narrower_policy_decides",
        returning(seams.is_narrower, False),
        {"p": ALL, "q": NONE | {"match": "*"}},
        [RUN],
    ),
    "dispute": ("the_narrower_policy_decides", returning(seams.reporting_conflict, None), {"p": ALL, "q": NONE}, [RUN]),
    "place": (
        "places_stay",
        returning(seams.needs_of_other_policies, {}) | NO_CLAIMS,
        {"p": ALL | {"match": "*"}, "q": ALL | {"root": "@/data/sub"}},
        [RUN],
    ),
    "hold": ("holds_keep", returning(seams.hold_on_path, None), {"p": ALL}, [HOLD, RUN]),
    "hold in the trash": (
        "holds_keep",
        returning(seams.hold_on_path, None),
        {"p": ALL | {"trash": "1d"}},
        [RUN, HOLD._replace(among="trash"), Step("empty", "p")],
    ),
    "hold on what is gone": (
        "holds_keep",
        returning(seams.hold_target_is_missing, False),
        {"p": ALL},
        [RUN, HOLD._replace(among="any")],
    ),
    "saved plan": (
        "only_what_was_named_goes",
        returning(seams.unconfirmed_items, {}),
        {"p": ALL},
        [Step("apply", "p", pick=1)],
    ),
    "former paths": (
        "saved_plans_name_former_paths",
        returning(seams.former_paths_in_saved_plan, ()),
        {"p": ALL | {"trash": "1d"}},
        [RUN, Step("wait", options=(START + 2 * DAY, ())), Step("save", "p")],
    ),
    "audit log": ("each_change_has_one_line", returning(seams.appending_to_audit_log, None), {"p": ALL}, [RUN]),
}
if os.geteuid() == 0:
    STRANGER = Step("stranger", options=(*ADHOC, "--no-config"))
    BREAKS["another user"] = ("holds_keep", returning(seams.hidden_holds, ()), {"p": ALL}, [HOLD, STRANGER])


@pytest.mark.parametrize(("name", "faults", "policies", "steps"), BREAKS.values(), ids=BREAKS)
def test_a_property_fails_without_its_mechanism(monkeypatch, name, faults, policies, steps):
    story = Story(name, policies, CHAIN, tuple(steps))
    play(story)
    for seam, fault in (faults | returning(seams.verifier, None)).items():
        monkeypatch.setattr(*seam.place, fault)
    with pytest.raises(Violation) as caught:
        play(story)
    assert caught.value.name == name


def test_min_free_does_not_stop_inside_the_chain_of_another_policy(monkeypatch):
    """Its plan takes both, for the room that a trash would need. One proves to be enough."""
    policies = {"p": ALL | {"min_free": "156KiB", "min_age": "1d", "trash": "7d"}, "q": ALL | TIED}
    story = Story("min_free", policies, tuple(each._replace(is_tree=True) for each in CHAIN[::2]), (RUN,))
    play(story)
    monkeypatch.setattr(*seams.ties_of_other_policies.place, lambda *_: [])
    monkeypatch.setattr(*seams.verifier.place, lambda *_, **__: None)
    with pytest.raises(Violation, match="stays without"):
        play(story)


def test_a_failing_story_is_made_small(monkeypatch):
    monkeypatch.setattr(*seams.appending_to_audit_log.place, lambda *_: None)
    story = Story("small", {"p": ALL}, CHAIN, (HOLD, RUN))
    with pytest.raises(Violation) as caught:
        play(story)
    text = str(smallest_violation(story, caught.value))
    assert (text.count("\n+ "), text.count("\n$ ")) == (1, 1)


@pytest.mark.slow
def test_a_half_deleted_tree_under_a_hold_gets_its_line_once_that_is_released():
    trees, totals = (CHAIN[0]._replace(is_tree=True),), Counter()
    while totals["kills"] == totals["stories"] and not totals["release commands"]:  # each is killed a step later
        totals["stories"] += 1
        steps = (RUN._replace(kill_at=totals["stories"]), Step("hold", among="directory"))
        play(Story("held remnant", {"p": ALL}, trees, steps), totals)
    assert totals["release commands"]
