"""Properties of `judge` on made-up columns, with unreadable, undated and guarded entries among them."""

from array import array
from itertools import compress

from hypothesis import given
from hypothesis import strategies as st

from sweeper.config.policy import KEEP_RULES, PathsPolicy
from sweeper.core.decision import Reason
from sweeper.core.items import Health, Items
from sweeper.core.rules.judge import judge
from sweeper.core.veto import Veto
from sweeper.core.weight import Weight

NOW = 1_746_230_400.0
HOUR = 3600

count = st.integers(1, 6)
hours = st.integers(1, 2000).map("{}h".format)
RULES = [rule for rule in KEEP_RULES if rule != "keep_chains"]  # these columns have no chains
RULE_VALUES = {rule: hours if rule == "max_age" else count for rule in RULES}
OTHERS = {"min_age": hours, "keep_first": count, "min_keep": st.integers(0, 5), "max_count": count}
policies = st.fixed_dictionaries(
    {"timezone": st.just("UTC"), "on_min_keep": st.just("trim")}, optional=RULE_VALUES | OTHERS
)
item = st.fixed_dictionaries(
    {
        "age": st.one_of(st.integers(-60, 3000), st.sampled_from([5, 500])),
        "health": st.sampled_from([None] * 6 + [Health.INVALID, Health.UNREADABLE, Health.UNDATED]),
        "group": st.sampled_from("ab"),
        "guarded": st.sampled_from([False] * 4 + [True]),
    }
)
listings = st.lists(item, max_size=25).map(lambda found: [{**each, "name": f"n{n}"} for n, each in enumerate(found)])
sizes = st.none() | st.integers(1, 20)


def verdicts(listing, keys, size_limit=None):
    """Each name's reason, and the names that go."""
    policy = PathsPolicy.model_validate({"root": "/data", **keys}).model_copy(update={"max_total_size": size_limit})
    items = Items(
        array("d", (NOW - each["age"] * HOUR for each in listing)),
        lambda index: listing[index]["name"],
        health={index: each["health"] for index, each in enumerate(listing) if each["health"]},
        groups={group: [index for index, each in enumerate(listing) if each["group"] == group] for group in "ab"},
    )
    guarded = (index for index, each in enumerate(listing) if each["guarded"] or each["health"] is Health.UNREADABLE)
    decision = judge(items, policy, NOW, dict.fromkeys(guarded, Veto("in-use")), lambda index: Weight(1, 1))
    reasons = {each["name"]: Reason(code) for each, code in zip(listing, decision.reasons, strict=True)}
    return reasons, {each["name"] for each in compress(listing, decision.delete_mask)}


@given(listings, policies, sizes)
def test_kept_plus_removed_is_the_input_and_each_has_a_reason(listing, keys, size_limit):
    reasons, removed = verdicts(listing, keys, size_limit)
    held = {each["name"] for each in listing if each["guarded"] or each["health"] is Health.UNREADABLE}
    kept = held | {name for name, reason in reasons.items() if not reason.is_candidate}
    assert sorted([*kept, *removed]) == sorted(each["name"] for each in listing)


@given(listings, policies, sizes)
def test_floors_and_guards_never_yield(listing, keys, size_limit):
    reasons, removed = verdicts(listing, keys, size_limit)
    for each in listing:
        young = each["age"] < int(keys.get("min_age", "-99h")[:-1])
        if young or each["age"] < -24 or each["health"] in (Health.UNREADABLE, Health.UNDATED):
            assert each["name"] not in removed
        if each["guarded"]:
            assert reasons[each["name"]] not in (Reason.MAX_COUNT, Reason.MAX_TOTAL_SIZE)
    for group in "ab":
        valid = [each for each in listing if each["group"] == group and not each["health"] and each["age"] >= -24]
        oldest_first = [each["name"] for each in sorted(valid, key=lambda each: (-each["age"], int(each["name"][1:])))]
        assert removed.isdisjoint(oldest_first[: keys.get("keep_first", 0)])
        assert len(set(oldest_first) - removed) >= min(keys.get("min_keep", 1), len(valid))


@given(listings, policies, st.sampled_from(RULES), st.data())
def test_adding_a_keep_rule_never_deletes_more(listing, keys, rule, data):
    keys = {"keep_last": 1, **keys}
    keys.pop("max_count", None)
    if rule not in keys:
        before, after = verdicts(listing, keys)[1], verdicts(listing, {**keys, rule: data.draw(RULE_VALUES[rule])})[1]
        assert after <= before


@given(listings, policies, sizes, st.randoms())
def test_the_order_of_the_listing_changes_nothing(listing, keys, size_limit, random):
    assert verdicts(random.sample(listing, len(listing)), keys, size_limit) == verdicts(listing, keys, size_limit)
