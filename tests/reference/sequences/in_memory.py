"""Checks on columns in memory that what stays keeps what it needs: the rules, the limits, and then gates that veto.

A case takes a hundredth of the time of a command. It has one policy, and no trash.
"""

from tests.reference import adapter
from tests.reference.case import DAY
from tests.reference.sequences.selection import ties
from tests.reference.sequences.story import START, Author

_POLICIES_FOR_A_ROOT = 4
_CASES_FOR_A_POLICY = 25


def check_root(label, totals):
    """Draws one root, and judges it many times."""
    author = Author(label)
    author.has_rivals = False
    ages = sorted(author.dice.sample(range(12), author.pick(3, 4, 5, 6, 8)), reverse=True)
    entries = {entry.name: entry for age in ages for entry in author.night(START - age * DAY)}
    for _ in range(_POLICIES_FOR_A_ROOT):
        keys = _draw_keys(author)
        tied = ties(keys, entries, {name: f"data/{name}" for name in entries})
        pairs = [(name, needed) for _, name, needed in tied]
        companions = {needed: name for kind, name, needed in tied if kind == "companion"}
        names = [name for name in entries if name in companions or "companions" not in keys or ".sum" not in name]
        root = adapter.RootInMemory(keys, {name: entries[name].time for name in names}, companions)
        for _ in range(_CASES_FOR_A_POLICY):
            facts = _draw_facts(author.dice, names)
            order = root.plan(START + author.pick(0, 0, 2, 9) * DAY, **facts)
            for fault in _faults(order, facts, pairs, tied):
                raise AssertionError(f"{fault}\nin root {label}: {names}\n{keys}\n{facts}\ngoes: {order}")
            totals["cases"] += 1
            totals["cases in which a part of the root goes"] += 0 < len(order) < len(names)
            totals["cases with ties"] += bool(pairs)


def _draw_keys(author):
    keys = author.selection(is_first=True)
    keys = {key: keys[key] for key in keys.keys() & {"root", "chain_start", "set_by", "name_format", "companions"}}
    return keys | author.rules(keys)


def _draw_facts(dice, names):
    def some(chance):
        return dice.sample(names, min(dice.randint(1, 2), len(names))) if dice.random() < chance else []

    return {"marked": some(0.3), "in_use": some(0.3), "gates": [some(0.5), some(0.3)], "short": dice.randrange(12)}


def _faults(order, facts, pairs, tied):
    places = {name: place for place, name in enumerate(order)}
    for name in (*facts["marked"], *facts["in_use"], *(name for gate in facts["gates"] for name in gate)):
        if name in places:
            yield f"{name} goes, although it is protected"
    for name, needed in pairs:
        if needed in places and name not in places:
            yield f"{name} stays without {needed}"
    for kind, name, needed in tied if len(order) > 1 else ():
        if kind == "chain" and needed in places and places[needed] < places[name]:
            yield f"{needed} goes before {name}, so a kill could break the chain"
