"""Works out what one policy would do with the path or row that `explain` is asked about."""

from dataclasses import dataclass, field
from typing import Any

from sweeper._text import at_least, escape, utc_stamp
from sweeper.commands.explain.item import describe_item, group_of
from sweeper.commands.explain.target import Target
from sweeper.config.policy import PathsPolicy
from sweeper.core.items import Health
from sweeper.core.plan import RootPlan
from sweeper.errors import cause
from sweeper.linux.stopping import Stop
from sweeper.stores.files.copying.destination import Destination
from sweeper.stores.registry import describe
from sweeper.views.preview import OLD_BACKUP, Preview, backups_of, guard_as_dict
from sweeper.views.verbs import action_in_words
from sweeper.views.wording import count_in_words, duration_in_words, reason_in_words

_HELD = "set aside by a hold"


@dataclass
class PolicyVerdict:
    verdict: str
    """stays, would go, holds items, not selected, unknown, or would be trashed, moved, rotated and so on."""
    sentences: list[str]
    facts: dict[str, Any] = field(default_factory=dict)
    """The JSON fields that apply."""

    def as_dict(self) -> dict[str, Any]:
        blank = dict.fromkeys(("item", "group", "time", "rule", "reason", "guard", "guard_detail", "until"))
        return {"verdict": self.verdict, **blank, **self.facts, "explanation": self.sentences}


def policy_verdict(preview: Preview, target: Target, exists: bool, stop: Stop) -> PolicyVerdict | None:
    """Returns None if the policy has nothing to do with it."""
    if preview.error:
        return PolicyVerdict("unknown", [f"The policy cannot be planned: {escape(preview.error)}"])
    if target.is_file and not exists:
        return None
    return (
        _if_item(preview, target, stop)
        or _if_extra_step(preview, target)
        or _if_it_holds_items(preview, target)
        or _if_backup(preview, target)
        or _if_unselected(preview, target)
    )


def _if_item(preview: Preview, target: Target, stop: Stop) -> PolicyVerdict | None:
    description = describe(preview.policy)
    for path in target.spellings:
        for root in preview.roots:
            if (index := description.find(root.inventory, path)) is None:
                continue
            verdict = root.verdict(index)
            sentences, expires = describe_item(root, index, stop)
            if verdict.target != target.path:
                relation = "is part of" if path == target.path else "is a link into"
                sentences.insert(0, f"It {relation} this item, which stays or goes whole: {escape(verdict.target)}")
            sentences += (f"In doubt: {each.message}" for each in preview.problems if each.kind == "clock-jump")
            facts = {
                "item": escape(verdict.target),
                "group": None if (group := group_of(root, index)) is None else escape(group),
                "time": utc_stamp(verdict.time),
                "rule": verdict.rule,
                "reason": _HELD if verdict.rule == "hold" else reason_in_words(verdict.reason, preview.policy),
                **guard_as_dict(verdict.objection),
                "until": None if expires is None else utc_stamp(expires),
            }
            if verdict.goes and (period := preview.policy.trash_period):
                if _is_moved(preview, root, index):
                    sentences.append(f"It would be trashed, and could be restored for {duration_in_words(period)}.")
                    return PolicyVerdict("would be trashed", sentences, facts)
                sentences.append("It would bypass the trash, and be deleted for good.")
            if verdict.goes and (other := _other_action(preview, root, index)):
                return PolicyVerdict(other[0], [*sentences, other[1]], facts)
            if not verdict.goes and (action := action_in_words(preview.policy)):
                sentences.append(f"This policy deletes nothing: what goes is {escape(action)}.")
            return PolicyVerdict("would go" if verdict.goes else "stays", sentences, facts)
    return None


def _other_action(preview: Preview, root: RootPlan, index: int) -> tuple[str, str] | None:
    """Returns the verdict and a sentence for an item that goes, if it is compressed or moved."""
    policy, target = preview.policy, root.inventory.target(index)
    if policy.action == "delete" or root.inventory.items.health.get(index) is Health.UNFINISHED:
        return None
    if isinstance(policy, PathsPolicy) and policy.move_to:
        return "would be moved", f"It would be moved to {escape(Destination.of(policy, ()).path_for(target))}."
    return "would be compressed", f"It would be compressed to {escape(target)}.gz."


def _is_moved(preview: Preview, root: RootPlan, index: int) -> bool:
    target = root.inventory.target(index)
    batches = (batch for stage in preview.plan.stages for _, batch in stage.steps) if preview.plan else ()
    moves = (batch for batch in batches if batch.verb.is_undoable and target.startswith(batch.listing.prefix))
    return any(target[len(batch.listing.prefix) :] in batch.names() for batch in moves)


def _if_extra_step(preview: Preview, target: Target) -> PolicyVerdict | None:
    for step in preview.extra_steps():
        if step.target not in target.spellings:
            continue
        if step.objection:
            verdict, sentence = "stays", f"It is due, but a guard holds it ({escape(str(step.objection))})."
        elif step.action == "rotate":
            verdict, sentence = "would be rotated", "It is over max_size, so it would be archived and emptied."
        elif step.action == "prune":
            verdict, sentence = "would be pruned", "All that is in it would go, and prune_empty_dirs is set."
        elif step.detail == OLD_BACKUP:
            verdict, sentence = "would go", "The backup before the next deletion would push it out of backup_keep."
        else:
            continue
        return PolicyVerdict(verdict, [sentence], {"item": escape(step.target), **guard_as_dict(step.objection)})
    return None


def _if_it_holds_items(preview: Preview, target: Target) -> PolicyVerdict | None:
    description = describe(preview.policy)

    def holds(prefix: str) -> bool:
        return any(description.lies_in(prefix, path) for path in target.spellings)

    spans = [
        (root, span) for root in preview.roots for prefix, _, span in root.inventory.by_directory() if holds(prefix)
    ]
    if not spans and not any(holds(root.inventory.root) for root in preview.roots):
        return None
    total = sum(len(span) for _, span in spans)
    going = sum(root.delete_mask.count(1, span.start, span.stop) for root, span in spans)
    count = at_least(any(preview.gaps()), count_in_words(total, preview.policy))
    return PolicyVerdict("holds items", [f"It is not an item itself. It holds {count}, of which {going} would go."])


def _if_backup(preview: Preview, target: Target) -> PolicyVerdict | None:
    try:
        backups = backups_of(preview) if target.is_file else None
    except OSError as error:
        return PolicyVerdict("unknown", [f"Its backups cannot be listed ({cause(error)})."])
    if not backups or target.path not in (f"{backups.directory}/{name}" for name in backups.names):
        return None
    rule = f"stays while it is among the newest {backups.keep} (backup_keep)"
    return PolicyVerdict("stays", [f"It is a backup that the policy made, and {rule}."], {"item": escape(target.path)})


def _if_unselected(preview: Preview, target: Target) -> PolicyVerdict | None:
    description = describe(preview.policy)
    for inventory in (root.inventory for root in preview.roots if not root.inventory.incomplete):
        for path in target.spellings:
            if found := description.why_not_item(inventory.root, path):
                return PolicyVerdict("stays" if found.is_managed else "not selected", [found.sentence])
    gaps = list(preview.gaps())
    return PolicyVerdict("unknown", [f"The policy could not look: {gap}" for gap in gaps]) if gaps else None
