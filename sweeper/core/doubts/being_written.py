"""A file that is still open for writing may yet fail, so it fills no slot and satisfies no floor."""

from sweeper.core.doubts.evidence import Doubt, Evidence


def doubt(evidence: Evidence) -> Doubt | None:
    if not (evidence.relies_on_its_newest and evidence.takes_any):
        return None
    parts = [part for head in evidence.being_written for part in evidence.parts_of(head)]
    return Doubt(uncounted=parts) if parts else None
