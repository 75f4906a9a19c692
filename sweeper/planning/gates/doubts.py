"""The gate of the doubts. The limits have counted what they keep as gone, so it pushes nothing else out."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from sweeper.config.policy import ArrangedPolicy
from sweeper.core.decision import Series
from sweeper.core.doubts.evidence import Evidence
from sweeper.core.doubts.table import Finding, find_doubts
from sweeper.core.objection import Objection
from sweeper.core.plan import RootPlan
from sweeper.core.problem import DOUBT_GUARDS
from sweeper.core.reasons import Reason
from sweeper.errors import AbortError
from sweeper.planning.draft import Draft, Vetoes
from sweeper.records.approvals import accepted_until


def in_doubt(draft: Draft, root: RootPlan) -> Vetoes:
    plan, config = draft.plan, draft.context.config
    if not draft.by_rules or root.abort or not isinstance(plan.policy, ArrangedPolicy):
        return Vetoes()
    accepted = cache(partial(accepted_until, config.settings.state_dir, plan.name))
    command = None if config.is_adhoc else config.command("approve", plan.name)
    objections: dict[int, Objection] = {}
    reasons: dict[int, Reason] = {}
    aborted: list[tuple[Series, AbortError]] = []
    reported: list[Finding] = []
    for finding in list(_findings(root, plan.policy, accepted, command)):
        if not (problem := finding.doubt.problem):
            reasons.update(finding.kept)
        elif finding.doubt.aborts:
            aborted.append((finding.series, AbortError("no-valid-item", problem.message)))
        else:
            reported.append(finding)
            objections |= dict.fromkeys(finding.kept, Objection(DOUBT_GUARDS[problem.kind]))
    doubts = [(each.series, each.doubt.problem) for each in reported if each.doubt.problem]
    newest_bad = max((each.doubt.newest_bad for each in reported if each.doubt.newest_bad is not None), default=None)
    problems = [problem for _, problem in doubts]
    return Vetoes(objections, reasons, aborted, problems=problems, doubts=doubts, newest_bad=newest_bad)


def _findings(
    root: RootPlan, policy: ArrangedPolicy, accepted: Callable[[], float], command: str | None
) -> Iterator[Finding]:
    inventory, decision = root.inventory, root.decision
    evidence = [
        Evidence(policy, inventory.items, decision, series, inventory.objections, accepted, command)
        for series in decision.series
    ]
    return find_doubts(evidence, inventory.weigh, root.is_short_of_space)
