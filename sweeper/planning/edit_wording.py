"""An edit to a policy, in words."""

import json

from sweeper._text import escape, human_size, plural
from sweeper.core.edit import Difference, Edit, KeyChange

_LONGEST_CHANGES = 200


def edit_in_words(edit: Edit, noun: str) -> str:
    """Returns one escaped clause that says what changed, and how much more it takes."""
    amount = more_in_words(edit, noun)
    if not edit.changes:
        return f"the last run's rules are unknown, as {edit.obstacle}, so all that is due counts as new" + (
            f": {amount}" if amount else ""
        )
    changes = "; ".join(map(change_in_words, edit.changes))
    if len(changes) > _LONGEST_CHANGES:
        changes = ", ".join(change.key for change in edit.changes)
    if amount:
        effect = f"takes {amount}" + (f", as {edit.obstacle}" if edit.obstacle else "")
    else:
        effect = "can only take less" if edit.can_only_take_less else "takes nothing more now, but may later"
    renamed = f" of {escape(edit.former_name)}" if edit.former_name else ""
    return f"the edit since the last real run{renamed} ({changes}) {effect}"


def more_in_words(edit: Difference, noun: str) -> str:
    """Returns a phrase such as "99 more items (1.2 MiB)", or nothing."""
    size = f" ({human_size(edit.more_bytes)})" if edit.more_bytes else ""
    parts = [plural(edit.more_items, f"more {noun}") + size] if edit.more_items else []
    for verb, count in edit.more_steps.items():
        amount = plural(count, f"more {verb.noun}") if verb.noun else f"{count} more"
        parts.append(f"{amount} to {verb.request.replace(' {}', '') or verb.present}")
    return " and ".join(parts)


def change_in_words(change: KeyChange) -> str:
    old, new = ("unset" if value is None else json.dumps(value, ensure_ascii=False) for value in change[1:])
    return escape(f"{change.key}: {old} -> {new}")
