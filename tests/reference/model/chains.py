"""The chains as a policy's doubts read them, where another policy decides what goes or stays."""

from tests.reference.model.doubts.series import Series
from tests.reference.model.doubts.table import DOUBTS, read_again


def built_on(entries, scanned, root, keys, disk, goes, stays):
    """Returns the items that `goes` picks, and that come before one that `stays` in some doubt's chains."""
    if "chain_start" not in keys:
        return []
    everything = [Series(group, entries, root, keys, disk) for group in sorted({entry.group for entry in entries})]
    ours, so_far, needed = {entry.path: entry for entry in entries if not entry.set}, [], []
    for series in everything:
        series.going = list(filter(goes, series.all))
    for ask in DOUBTS:
        found = [(series, doubt) for series in everything if (doubt := ask(series))]
        so_far += found
        for series, doubt in found:
            if series.going and (doubt.uncounted or doubt.apart or doubt.places):
                for chain in read_again(scanned, so_far, root, keys, disk)[1]:
                    members = [ours[path] for path in chain]
                    needed += [e for at, e in enumerate(members) if e in series.going and any(map(stays, members[at:]))]
    return needed
