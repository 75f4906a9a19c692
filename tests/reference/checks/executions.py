"""What must hold after policies have really run, each alone."""

import re

from sweeper import SweeperError
from tests.reference import adapter
from tests.reference.case import within
from tests.reference.checks.view import View
from tests.reference.harness import on_disk
from tests.reference.keys import NEAR_TARGETS

_BY_BYTES = ("max_total_size", "min_free")


def own_work_renews_nothing(draft):
    """Each policy's run leaves the ages of all items as they were, and a second run deletes nothing."""
    case = draft.case
    case.last_run.clear()
    for keys in (keys for keys in case.policies.values() if keys.get("min_free") in NEAR_TARGETS):
        keys["min_free"] = "100%"  # the reported free space does not rise
    with on_disk(case) as site:
        first = {name: View(site, name, measure=True) for name in case.policies}
        for name in draft.dice.sample(list(case.policies), len(case.policies)):
            _execute(site, name)
        for name, before in first.items():
            after = View(site, name, measure=True)
            if not _can_be_renewed(after.policy):
                own = {path + suffix for path in after.own for suffix in ("", ".sha256", ".sig")}  # with companions
                kept = before.verdicts.keys() & after.verdicts.keys() - own
                moved = {path for path in kept if before.verdicts[path].time != after.verdicts[path].time}
                assert not moved, f"the runs changed the age of {moved} in {name}\n{case}"
            more = [path for path in after.deleted if not _may_go_in_a_second_run(case, path, before, after)]
            assert after.policy.review or not more, f"a second run of {name} would delete {more}\n{case}"
    return 1


def _can_be_renewed(policy):
    return not policy.ranks_items and not {"mtime", "name"}.issuperset(getattr(policy, "clocks", ()))


def _may_go_in_a_second_run(case, path, before, after):
    """The exceptions that docs/reference/retention.md lists."""
    root = after.root_of(path)
    new = [each for each in after.verdicts.keys() - before.verdicts.keys() if after.root_of(each) == root]
    has_others = (len(case.policies) > 1 or "@/data/a/inner" in case.nodes) and hasattr(after.policy, "type")
    return (
        (before.real_items(root) and not after.real_items(root))
        or any(
            each in before.doubts
            for each in (path, path.removesuffix(".sha256").removesuffix(".sig"), before.links.get(path))
        )
        or _waited_for_another_policy(before)
        or (len(case.policies) > 1 and before.verdicts.get(path) and before.verdicts[path].guard == "max-delete")
        or (new and getattr(after.policy, "type", None) == "dangling")
        or _limits_own_writes(case, after)
        or (path not in case.nodes and after.verdicts[path].reason in _BY_BYTES and not after.policy.floor)
        # The new archive can lift what `min_free` may take over the least that it starts for.
        or (before.outcome.rotated and not before.deleted and after.verdicts[path].reason == "min_free")
        or (new and has_others and (getattr(after.policy, "smaller_than", 0) or after.policy.type == "empty_dir"))
        or (len(case.policies) > 1 and any(each.endswith(".gz") for each in new))
    )


def _waited_for_another_policy(view):
    details = (verdict.detail for verdict in view.verdicts.values() if verdict.guard == "policy")
    return any(re.search("keeps it under|and needs it", detail) for detail in details)


def _limits_own_writes(case, view):
    """Whether the bytes that a run writes count under the policy's `max_total_size`."""
    return view.policy.max_total_size and any(view.entry_around(path) for path in case.settings.values())


def policies_respect_each_other(draft):
    """A policy that runs alone leaves all that a `review` policy selects, and all that another needs to run."""
    case = draft.case
    name, other = draft.dice.sample(list(case.policies), 2)
    with on_disk(case) as site:
        before, paths = View(site, other), site.disk()
        done = _execute(site, name)
        if before.policy.review:
            lost = [p for p in (paths.keys() - site.disk().keys()) | done.deleted if before.entry_around(p)]
            assert not lost, f"{name} deleted {lost}, which {other} reviews\n{case}"
        try:
            broken = (View(site, other).aborts - before.aborts) & {"root", "active", "current"}
        except SweeperError as error:
            broken = error
        assert not broken, f"after {name} has run, {other} fails: {broken}\n{case}"
    return 1


def _execute(site, name):
    """Runs a policy, which must do what it has planned, and checks its log against the disk."""
    view, before = View(site, name), site.disk()
    with adapter.recording_plans() as plans:
        done = site.execute(name)
    planned = [view.outcome, *map(site.outcome, plans)]
    # A real run has written its first line by the time that it scans, so there only its own plan binds it.
    expected = planned[-1 if _limits_own_writes(site.case, view) else 0]
    expected = (set(),) * len(done) if view.policy.review else expected
    assert done == expected, f"{name} planned {expected}, but did {done}\n{site.case}"
    gone = {path for path in before.keys() - site.disk().keys() if not path.startswith("@/repository/")}
    logged = {path for path in before if any(within(path, each) for each in done.deleted | done.pruned)}
    assert gone == logged, f"{name} removed {gone}, but logged {logged}\n{site.case}"
    return done
