"""An edit that sweeper accepts without approval must take nothing more."""

import functools

from sweeper import ConfigError
from tests.reference import adapter
from tests.reference.case import DAY
from tests.reference.checks.view import View
from tests.reference.harness import on_disk
from tests.reference.keys import KEYS, RETENTION

_EDITED = (*RETENTION, "max_age", "keep_last", "min_keep", "exclude", "prune_empty_dirs", "max_size", "copytruncate")
_EDITED += ("larger_than", "smaller_than")


def gentle_edits_take_nothing_more(draft, edits=12):
    """Holds today and later, unless the earlier rules abort, or a written `min_keep` settles a later doubt."""
    case, cases = draft.case, 0
    case.last_run.clear()
    with on_disk(case) as site:
        for _ in range(edits):
            earlier, old = site.config, dict(draft.keys)
            for key in draft.dice.sample(_EDITED, draft.pick(1, 1, 2)):
                draft.keys.pop(key, None)
                if draft.chance(0.7) and (value := KEYS[key].value(draft)) is not None:
                    draft.keys[key] = value
            try:
                site.update()
            except ConfigError:
                draft.keys.clear()
                draft.keys.update(old)
                site.write_config()
                continue
            if _is_gentle(site, earlier):
                cases += 1
                _compare(site, earlier, old, draft.pick(0, 0, 2 * DAY, 40 * DAY))
    return cases


def _is_gentle(site, earlier):
    is_gentle = functools.partial(adapter.is_gentle_edit, earlier, site.config, "first")
    return is_gentle(has_links=False) and (is_gentle(has_links=True) or not adapter.has_links(site.plan("first")))


def _compare(site, earlier, old, later):
    edited, site.config = site.config, earlier
    site.case.now += later
    before, site.config = View(site), edited
    after = View(site)
    site.case.now -= later
    more = set().union(*map(set.difference, after.outcome, before.outcome))
    # A due item stays only "if it tells producers apart", which others may do once the new rules keep them.
    spare = {path for path, verdict in before.verdicts.items() if verdict.reason == "shows_producer"}
    more = {path for path in more - spare if before.links.get(path) not in spare}
    is_settled = later and before.awaits_a_producer and after.policy.min_keep is not None
    assert before.aborts or is_settled or not more, (
        f"{later} seconds later, the edit of {old} also takes {more}\n{site.case}"
    )
