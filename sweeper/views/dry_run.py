"""The sentence that ends a dry run on a terminal."""

from collections import Counter

from sweeper._text import human_size, plural
from sweeper.core.verbs import Verb
from sweeper.records.result import Report, Status
from sweeper.views.verbs import counted


def dry_run_in_words(report: Report, can_execute: bool) -> str:
    results, counts = report.policies.values(), Counter[Verb]()
    for result in results:
        counts.update({Verb.DELETE: result.deleted, **{v: n for v, n in result.done.items() if not v.is_final}})
    steps = [verb.request.format(count) for verb, count in counted(counts, "item")]
    sentences = ["This was a dry run, so nothing was deleted."]
    if steps:
        freed = sum(result.freed_bytes for result in results)
        lead = "With --execute it would" if can_execute else "At that time a real run would"
        sentences.append(f"{lead} {' and '.join(steps)}" + (f", freeing {human_size(freed)}." if freed else "."))
    if due := sum(result.due for result in results):
        sentences.append(f"It leaves {plural(due, 'item')} for review.")
    if report.status is not Status.DONE:
        sentences.append("Some of it aborted or failed; see the lines above.")
    elif not steps and not due:
        sentences.append("No item would go.")
    return " ".join(sentences)
