"""The gates and the closure, as tables in memory."""

import stat
from array import array
from dataclasses import dataclass
from itertools import compress
from types import SimpleNamespace

import pytest

from sweeper.core.batch import Batch, ExtraSteps
from sweeper.core.confirmation import Confirmation, item_fingerprints, step_fingerprints
from sweeper.core.decision import Reason, RootVetoes
from sweeper.core.edit import Difference
from sweeper.core.holds import Hold, Target, Terms
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.listing import SEPARATOR, Listing
from sweeper.core.ties import Tie, keep_needed, merged
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.planning.approval import Baseline
from sweeper.planning.planner import make_plan
from sweeper.stores.interface import Scan
from tests.support.series import NOW, policy_of
from tests.support.world import DAY

NAMES = ["1-full", "2-inc", "3-inc", "4-full", "5-inc", "6-full"]
CHAINS = {"chain_start": "*-full", "keep_last": 1}


@dataclass(kw_only=True)
class Files(Listing):
    def fingerprint(self, position):
        return 0, self.start + position, 1, stat.S_IFREG


class Store(Scan):
    """Has `NAMES`, a day apart. `refuses` says which names it vetoes, given those that are to go."""

    def __init__(self, refuses=lambda going: (), before=(), after=()):
        times = array("d", (NOW - (len(NAMES) - number) * DAY for number in range(len(NAMES))))
        listing = Files(prefix="/r/", packed_names=SEPARATOR.join(NAMES), times=times)
        self.result, self._refuses = ScanResult([Inventory("/r", [listing], "/r")]), refuses
        self._extra = ExtraSteps(before, after)

    def check_dependents(self, inventory, mask):
        return {NAMES.index(name): Veto("unsaved") for name in self._refuses(set(compress(NAMES, mask)))}

    def batches(self, inventory, selection):
        return (Batch(listing=listing, positions=positions) for listing, positions in selection)

    def extra_steps(self, inventory, mask):
        return self._extra if 1 in mask else ExtraSteps()

    def open(self, plan):
        raise NotImplementedError


class Earlier(Baseline):
    def __init__(self, plan):
        super().__init__(Difference(), Veto("rule-change"), lambda: plan, "the earlier rules")

    def report(self, plan):
        return plan


def step(verb, name):
    return Batch(verb=verb, listing=Listing(prefix="/r/", packed_names=name), positions=[0])


def plan_of(keys, store=None, held=(), **options):
    policy = policy_of(**keys)
    settings = SimpleNamespace(state_dir="/nonexistent")
    config = SimpleNamespace(is_adhoc=True, policies={"p": policy}, review_policies={}, rules={}, settings=settings)
    context = SimpleNamespace(host=SimpleNamespace(known_trashes=[]), config=config, name="p", policy=policy, now=NOW)
    holds = [Hold(Target(f"/r/{name}"), Terms("someone", 0)) for name in held]
    return make_plan(store or Store(), context, holds, **options)


def going(plan):
    """Returns the first character of each name, in the order in which they go."""
    assert not plan.aborts
    return "".join(name[0] for _, batch in plan.steps() if not batch.veto for name in batch.names())


def skipped(plan):
    items = {NAMES[index]: veto.guard for root in plan.roots for index, veto in root.skipped()}
    return items | {batch.names()[0]: batch.veto.guard for batch in plan.extra_steps if batch.veto}


def confirming(plan, *struck):
    shown = Confirmation({key: mark for key, mark in step_fingerprints(plan).items() if key[1][3:] not in struck})
    for root in plan.roots:
        for listing, position, path in root.inventory.picked(root.delete_mask):
            if path[3:] not in struck:
                shown.add([path], item_fingerprints(root, listing, [position]), ())
    return shown


GATES = {
    "hold": lambda store: {"store": store(), "held": ["2-inc", "dir"]},
    "review": lambda store: {"store": store(), "confirmed": confirming(plan_of(CHAINS, store()), "2-inc", "dir")},
    "rule-change": lambda store: {
        "store": store(),
        "approvals": [Earlier(plan_of({"max_age": "36h"}, store(), held=["2-inc", "dir"]))],
    },
}


def test_a_chain_goes_from_its_newest_member_backwards():
    assert going(plan_of(CHAINS)) == "32154"


@pytest.mark.parametrize("guard", GATES)
def test_each_gate_keeps_what_its_item_needs_and_screens_the_other_steps(guard):
    def store():
        return Store(after=[step(Verb.PRUNE, "dir"), step(Verb.PRUNE, "other")])

    plan = plan_of(CHAINS, **GATES[guard](store))
    assert (going(plan), skipped(plan)) == ("354o", {"2-inc": guard, "dir": guard})


def test_the_store_is_asked_again_when_a_later_gate_keeps_more():
    def store():
        return Store(refuses=lambda going: () if "1-full" in going else ["5-inc"])

    assert going(plan_of(CHAINS, store())) == "32154"
    plan = plan_of(CHAINS, store(), confirmed=confirming(plan_of(CHAINS, store()), "2-inc"))
    assert (going(plan), skipped(plan)) == ("3", {"2-inc": "review", "5-inc": "unsaved"})


def test_what_keeps_another_policys_item_valid_keeps_its_chain():
    store = Store()
    store.result.keeping_others_valid = lambda inventory, mask: {NAMES.index("2-inc"): Veto("policy")}
    plan = plan_of(CHAINS, store)
    assert (going(plan), skipped(plan)) == ("354", {"2-inc": "policy"})


def test_nothing_goes_without_the_backup_that_was_to_come_first():
    def store():
        return Store(before=[step(Verb.MAINTAIN, "backup")])

    plan = plan_of({"max_age": "108h"}, store(), confirmed=confirming(plan_of({"max_age": "108h"}, store()), "backup"))
    assert (going(plan), skipped(plan), plan.is_partial) == ("", {"1-full": "review", "2-inc": "review"}, True)


@pytest.mark.parametrize(("gate", "aborts"), [("hold", []), ("rule-change", []), ("review", ["max-delete"])])
def test_max_delete_counts_what_a_confirmation_keeps_but_not_what_waits(gate, aborts):
    plan = plan_of(CHAINS | {"max_delete": 3}, **GATES[gate](Store))
    assert [abort.guard for abort in plan.aborts] == aborts


def test_no_part_of_a_plan_can_be_changed():
    plan = plan_of(CHAINS)
    [root] = plan.roots
    parts = {"stages": plan, "decision": root, "delete_mask": root.decision, "abort": root.decision.vetoes}
    for name, part in parts.items():
        with pytest.raises(AttributeError):
            setattr(part, name, ())
    with pytest.raises(TypeError):
        root.delete_mask[5] = 1


def test_a_veto_makes_a_new_plan_and_leaves_what_the_rules_said():
    [root] = plan_of(CHAINS).roots
    less = root.without(RootVetoes({NAMES.index("2-inc"): Veto("in-use")}))
    assert (list(root.delete_mask), list(less.delete_mask)) == ([1, 1, 1, 1, 1, 0], [0, 0, 1, 1, 1, 0])
    assert (less.decision.reasons[0], less.decision.rule_reasons) == (Reason.CHAIN_START, root.decision.rule_reasons)


@pytest.mark.parametrize(
    ("stays", "kept"),
    [
        ("", ""),
        ("a", "lk"),
        ("b", "aclks"),
        ("d", "abclks"),
        ("l", "k"),
        ("s", ""),
    ],
)
def test_the_closure_follows_sets_chains_links_and_companions(stays, kept):
    ties = {"a": Tie("x", 0), "b": Tie("x", 1), "c": Tie("x", 1), "d": Tie("x", 2)}
    goes = {key: int(key not in stays) for key in "abcdlks"}
    assert set(keep_needed(goes, ties, {"l": "a", "k": "l"}, {"s": "c"})) == set(kept)
    assert {key for key in goes if not goes[key]} == set(stays + kept)


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        ([[[0]], [[1]]], []),
        ([[[0], [1]], [[2], [3]]], [[[0], [1]], [[2], [3]]]),
        ([[[1], [2]], [[0], [1]]], [[[0], [1], [2]]]),
        ([[[0], [1]], [[1, 2]]], [[[0], [1, 2]]]),
        ([[[0], [0], [1]]], [[[0], [1]]]),
        ([[[0], [1]], [[1], [0]]], [[[0, 1]]]),
    ],
)
def test_the_chains_of_several_policies_become_one_order(chains, expected):
    pairs = [(i, Tie(str(name), at)) for name, sets in enumerate(chains) for at, each in enumerate(sets) for i in each]
    found = {}
    for entry, (name, place) in sorted(merged(pairs).items()):
        found.setdefault(name, {}).setdefault(place, []).append(entry)
    assert [[places[at] for at in sorted(places)] for places in found.values()] == expected


def test_planning_leaves_the_scan_as_it_was():
    store = Store()
    assert going(plan_of(CHAINS, store, held=["2-inc"])) == "354"
    assert going(plan_of(CHAINS, store)) == "32154"
