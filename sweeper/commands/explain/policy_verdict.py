"""The path or row that `explain` is asked about, and what one policy would do with it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from sweeper._text import at_least, escape, unescape, utc_stamp, with_parents
from sweeper.commands.explain.item import describe_item, group_of
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy, Policy
from sweeper.config.postgres_urls import check_typed_name
from sweeper.core.verbs import Verb
from sweeper.errors import cause
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import resolve_above
from sweeper.stores.files.copying.destination import Destination
from sweeper.stores.registry import describe
from sweeper.views.plan_json import guard_as_dict
from sweeper.views.preview import OLD_BACKUP, Preview
from sweeper.views.wording import action_in_words, count_in_words, duration_in_words, reason_in_words

_HELD = "set aside by a hold"


@dataclass(frozen=True)
class Subject:
    spellings: tuple[str, ...]
    """Absolute, with the likeliest first."""
    containers: tuple[str, ...]
    """What takes it along when deleted."""
    is_file: bool
    """It is a path on this host, unlike a row or a table."""

    @classmethod
    def of(cls, text: str, config: Config) -> "Subject":
        check_typed_name(text)
        # A name that was copied from the log is escaped.
        texts = [text] if os.path.lexists(text) else [unescape(text), text]
        texts = [each for each in texts if "\0" not in each]
        for description in map(describe, config.policies.values()):
            if name := description.parse_name(texts[0]):
                return cls((name,), tuple(description.containers_of(name)), is_file=False)
        spellings = tuple(
            dict.fromkeys(path for each in texts for path in (resolve_above(each), os.path.realpath(each)))
        )
        parents = tuple(parent for path in spellings for parent in with_parents(path)[1:])
        return cls(spellings, parents, is_file=True)

    @property
    def path(self) -> str:
        return self.spellings[0]

    def with_containers(self) -> set[str]:
        return {*self.spellings, *self.containers}

    def concerns(self, policy: Policy) -> bool:
        """Whether the policy's plan could say anything about it."""
        description = describe(policy)
        return description.may_cover_paths(self.spellings) if self.is_file else description.may_cover_name(self.path)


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


def policy_verdict(preview: Preview, target: Subject, exists: bool, stop: Stop) -> PolicyVerdict | None:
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


def _if_item(preview: Preview, target: Subject, stop: Stop) -> PolicyVerdict | None:
    for path, root in product(target.spellings, preview.roots):
        if (index := preview.description.find(root.inventory, path)) is None:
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
            **guard_as_dict(verdict.veto),
            "until": None if expires is None else utc_stamp(expires),
        }
        verb = root.verb_of(index) if verdict.goes else None
        return PolicyVerdict(verdict_for(verb), [*sentences, *_action(verb, preview.policy, verdict.target)], facts)
    return None


def verdict_for(verb: Verb | None) -> str:
    return "stays" if verb is None else "would go" if verb.is_final else f"would be {verb.past}"


def _action(verb: Verb | None, policy: Policy, path: str) -> Iterator[str]:
    """Says what is done with an item, unless that is a plain deletion. `verb` is None for one that stays."""
    if verb is None:
        if action := action_in_words(policy):
            yield f"This policy deletes nothing: what goes is {escape(action)}."
    elif verb.keeps_data:
        assert isinstance(policy, PathsPolicy)
        place = path + verb.suffix if verb.is_in_place else Destination.of(policy, ()).path_for(path)
        yield f"It would be {verb.past} to {escape(place)}."
    elif policy.trash_period and verb.is_undoable:
        yield f"It would be {verb.past}, and could be restored for {duration_in_words(policy.trash_period)}."
    elif policy.trash_period:
        yield "It would bypass the trash, and be deleted for good."


def _if_extra_step(preview: Preview, target: Subject) -> PolicyVerdict | None:
    for step in preview.extra_steps():
        if step.target not in target.spellings:
            continue
        if step.veto:
            verdict, sentence = "stays", f"It is due, but a guard holds it ({escape(str(step.veto))})."
        elif step.verb and step.verb.why:
            verdict, sentence = verdict_for(step.verb), step.verb.why
        elif step.detail == OLD_BACKUP:
            verdict, sentence = "would go", "The backup before the next deletion would push it out of backup_keep."
        else:
            continue
        return PolicyVerdict(verdict, [sentence], {"item": escape(step.target), **guard_as_dict(step.veto)})
    return None


def _if_it_holds_items(preview: Preview, target: Subject) -> PolicyVerdict | None:
    def holds(prefix: str) -> bool:
        return any(preview.description.lies_in(prefix, path) for path in target.spellings)

    spans = [
        (root, span) for root in preview.roots for prefix, _, span in root.inventory.by_directory() if holds(prefix)
    ]
    if not spans and not any(holds(root.inventory.root) for root in preview.roots):
        return None
    total = sum(len(span) for _, span in spans)
    going = sum(root.delete_mask.count(1, span.start, span.stop) for root, span in spans)
    count = at_least(any(preview.gaps()), count_in_words(total, preview.policy))
    return PolicyVerdict("holds items", [f"It is not an item itself. It holds {count}, of which {going} would go."])


def _if_backup(preview: Preview, target: Subject) -> PolicyVerdict | None:
    try:
        backups = preview.backups() if target.is_file else None
    except OSError as error:
        return PolicyVerdict("unknown", [f"Its backups cannot be listed ({cause(error)})."])
    if not backups or target.path not in (f"{backups.directory}/{name}" for name in backups.names):
        return None
    rule = f"stays while it is among the newest {backups.keep} (backup_keep)"
    return PolicyVerdict("stays", [f"It is a backup that the policy made, and {rule}."], {"item": escape(target.path)})


def _if_unselected(preview: Preview, target: Subject) -> PolicyVerdict | None:
    for inventory in (root.inventory for root in preview.roots if not root.inventory.incomplete):
        for path in target.spellings:
            if found := preview.description.why_not_item(inventory.root, path):
                return PolicyVerdict("stays" if found.is_managed else "not selected", [found.sentence])
    gaps = list(preview.gaps())
    return PolicyVerdict("unknown", [f"The policy could not look: {gap}" for gap in gaps]) if gaps else None
