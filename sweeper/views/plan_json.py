"""Plans as JSON. The lists of items are iterators, so that a million need not be in memory."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from sweeper._text import escape, utc_stamp
from sweeper.core.decision import CANDIDATES
from sweeper.core.edit import Edit
from sweeper.core.verbs import ASKED, Verb
from sweeper.core.veto import Veto
from sweeper.views.preview import Preview
from sweeper.views.wording import age_in_words, reason_in_words


def trouble_as_dict(preview: Preview) -> dict[str, Any]:
    return {
        "incomplete": any(preview.gaps()),
        "aborts": [{"guard": abort.guard, "message": escape(abort.message)} for abort in preview.aborts],
        "warnings": preview.plan.all_warnings,
        "errors": [escape(preview.error)] if preview.error else [],
    }


def summary_as_dict(preview: Preview) -> dict[str, Any]:
    return {
        "review": preview.policy.review,
        "exit_code": int(preview.status),
        "total": preview.total,
        "companions": preview.plan.companions,
        "candidates": preview.plan.candidates,
        **{f"would_{verb.present}": preview.by_verb[verb] for verb in ASKED},
        "skipped": preview.skipped,
        "would_free_bytes": preview.freed,
        **trouble_as_dict(preview),
    }


def plan_as_dict(preview: Preview) -> dict[str, Any]:
    return {
        **summary_as_dict(preview),
        "problems": [problem._asdict() for problem in preview.problems],
        "notes": preview.plan.notes,
        "orphaned_companions": sorted(escape(path) for root in preview.roots for path in root.inventory.orphans),
        "items": _candidates(preview),
        "chores": [
            {"action": step.action, "path": escape(step.target), "detail": escape(step.detail) or None}
            | guard_as_dict(step.veto)
            for step in preview.extra_steps()
        ],
    }


def _candidates(preview: Preview) -> Iterator[dict[str, Any]]:
    action, now = preview.policy.action, preview.plan.now
    words = {reason: {"rule": reason.key, "reason": reason_in_words(reason, preview.policy)} for reason in CANDIDATES}
    for item in chain(preview.leaving(), preview.vetoed(), preview.kept_by_abort()):
        yield {
            "action": "skip" if item.veto else action,
            "path": escape(item.target),
            "time": utc_stamp(item.time),
            "age": age_in_words(item.time, now),
            "bytes": item.size,
            "frees_bytes": item.frees,
            **words[item.reason],
            **guard_as_dict(item.veto),
        }


def guard_as_dict(veto: Veto | None) -> dict[str, str | None]:
    if veto is None:
        return {"guard": None, "guard_detail": None}
    return {"guard": veto.guard, "guard_detail": escape(veto.detail) or None}


def edit_as_dict(edit: Edit | None) -> dict[str, Any] | None:
    if edit is None:
        return None
    return {
        "changes": [change._asdict() for change in edit.changes],
        "waits_for_approval": edit.waits,
        "can_only_take_less": edit.is_harmless,
        "more_items": edit.more_items,
        "more_bytes": edit.more_bytes,
        "more_rotations": edit.more_steps[Verb.ROTATE],
        "more_prunings": edit.more_steps[Verb.PRUNE],
        "more_from_trash": edit.more_steps[Verb.EXPIRE],
        "obstacle": edit.obstacle or None,
    }
