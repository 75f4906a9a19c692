"""sweeper does what the model says."""

from tests.reference import generator
from tests.reference.harness import on_disk
from tests.reference.model.run import predict
from tests.reference.model.selection import Disk


def agrees_with_the_model(draft, draws=8):
    case = draft.case
    with on_disk(case) as site:
        statuses = site.disk()
        for number in range(draws):
            if number:
                generator.redraw_retention(draft)
                site.update()
                # A plan reads the databases, which moves their atime.
                statuses |= {path: site.status(path) for path in (case.config_file, *case.rows)}
            disk = Disk(statuses, case)
            for name in ["first"] if number else case.policies:
                got, expected = site.outcome(site.plan(name)), predict(disk, name)
                if _trash_costs_are_open(case, name) and got.trashed <= expected[3]:  # they can only cost more
                    got = got._replace(trashed=expected[3])
                assert got == expected, f"{name}: sweeper has {got}, but the model has {expected}\n{case}"
    return draws


def _trash_costs_are_open(case, name):
    """Whether a tight margin decides what bypasses the trash, and tied items may each need a manifest of their own."""
    keys = case.policies[name]
    is_tight = "trash" in keys and keys.get("min_free") == "1KB" and case.free < 2**20
    return is_tight and any(each.keys() & {"set_by", "chain_start"} for each in case.policies.values())
