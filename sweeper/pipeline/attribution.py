"""Puts on record who started a run, and under which rule each item of its plan goes."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sweeper.config.policy import KEEP_RULES
from sweeper.core.batch import Batch
from sweeper.core.decision import CANDIDATES, Reason
from sweeper.core.listing import TrashListing
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.linux.users import acting_user
from sweeper.pipeline.job import Job
from sweeper.records.provenance import EMPTIED, Taking, item_key, record_taking, rule_words

_AMPLE_SPACE = 16 << 20
_LEAST_SPACE = 1 << 20
_MOST_NAMED = 50_000
_FEW = 20  # all of so few are named, which tells apart two runs within one second
_KEYS = {Reason.EXPIRED: KEEP_RULES, Reason.INVALID: ("valid_marker", "valid_min_size")}
_WITHOUT_A_KEY = {
    Reason.INVALID: "failed or incomplete",
    Reason.UNFINISHED: "left half removed",
    Reason.DISCARDED: "discarded",
}


def attributing(plan: Plan, state_dir: str, started: float) -> contextlib.AbstractContextManager[None]:
    if not plan.due:
        return contextlib.nullcontext()
    return _recording(_taking(plan, int(started)), state_dir, plan.name, may_be_full=bool(plan.policy.min_free))


def attribute_by_hand(job: Job, command: str | None = None, origins: Sequence[str] = ()) -> None:
    """For a job that no rule asks for. `origins` are where the entries were that `command` deletes from the trash."""
    if not job.log.audit:
        return
    result = job.log.result
    taking = Taking(int(result.started), acting_user(), {Verb.EXPIRE.word: command} if command else {}, {})
    if command and len(origins) <= _MOST_NAMED:
        taking.named[command] = " ".join(item_key(EMPTIED, path) for path in origins)
    job.cleanup.enter_context(_recording(taking, job.config.settings.state_dir, result.name))


@contextlib.contextmanager
def _recording(taking: Taking, state_dir: str, name: str, may_be_full: bool = False) -> Iterator[None]:
    """Records before the block, in case the run is killed. On a full disk it waits, as deleting needs the space."""
    is_recorded = not may_be_full and _has_space(state_dir, _AMPLE_SPACE) and record_taking(state_dir, name, taking)
    try:
        yield
    finally:
        if not is_recorded and _has_space(state_dir, _LEAST_SPACE):
            record_taking(state_dir, name, taking)


def _has_space(directory: str, wanted: int) -> bool:
    try:
        space = os.statvfs(directory)
    except OSError:
        return False
    return not space.f_blocks or space.f_bavail * space.f_frsize >= wanted


def _taking(plan: Plan, started: int) -> Taking:
    counts, parts = defaultdict[str, Counter[str]](Counter), list(_by_rule(plan))
    for rule, batch in parts:
        counts[batch.verb.word][rule] += len(batch.positions)
    usual = {word: each.most_common(1)[0][0] for word, each in counts.items()}
    if plan.due > _FEW:
        parts = [(rule, batch) for rule, batch in parts if rule != usual[batch.verb.word]]
    if sum(len(batch.positions) for _, batch in parts) > _MOST_NAMED:
        return Taking(started, acting_user(), {word: " or ".join(each) for word, each in counts.items()}, {})
    named = defaultdict[str, list[str]](list)
    for rule, batch in parts:
        named[rule] += (item_key(batch.verb.word, batch.listing.prefix + name) for name in batch.names())
    return Taking(started, acting_user(), usual, {rule: " ".join(keys) for rule, keys in named.items()})


def _by_rule(plan: Plan) -> Iterator[tuple[str, Batch]]:
    """Yields the batches, cut so that one rule takes all of each."""
    words, name = rule_words(plan.policy), plan.policy.min_free_name
    leads = {"min_free": name} if name != "min_free" else {}

    def spell(*keys: str) -> str:
        return ", ".join(f"{leads.get(key, f'{key} =')} {words[key]}" for key in keys if key in words)

    rules: dict[int, str] = {
        each: spell(*_KEYS.get(each, [each.key])) or _WITHOUT_A_KEY.get(each, each.key) for each in CANDIDATES
    }
    used = {id(root): [each for each in CANDIDATES if each in root.decision.reasons] for root in plan.roots}
    for stage in plan.stages:
        for root, batch in stage.steps:
            if isinstance(batch.listing, TrashListing):
                key = "min_free" if stage.until_free else "trash"
                yield spell(key) or key, batch
            elif batch.verb.takes_items and len(used[id(root)]) == 1:
                yield rules[used[id(root)][0]], batch
            elif batch.verb.takes_items:
                positions, reasons = defaultdict[int, list[int]](list), root.decision.reasons
                for position in batch.positions:
                    positions[reasons[batch.index_of(position)]].append(position)
                yield from ((rules[code], batch.part(each)) for code, each in positions.items() if code in rules)
