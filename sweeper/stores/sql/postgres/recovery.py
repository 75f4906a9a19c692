"""Tells from the rows what an interrupted batch had done. After a crash the server reuses transaction ids."""

from collections.abc import Sequence
from datetime import UTC
from operator import itemgetter
from zoneinfo import ZoneInfo

from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import JournalData, Outcome, SideEffect
from sweeper.databases.postgres import Session
from sweeper.errors import SweeperError
from sweeper.stores.sql.postgres.catalog import Catalog
from sweeper.stores.sql.postgres.key import Key
from sweeper.stores.sql.postgres.schema import Table, time_column
from sweeper.stores.sql.sqlite.recovery import is_newer, reused_key, with_side_effects

_VERSION = 1


def deletion_entry(
    table: Table, policy: RowsPolicy, token: int, newest: float, also: Sequence[SideEffect]
) -> JournalData:
    return {
        "version": _VERSION,
        "table": [table.relation.oid, table.relation.label],
        "key": table.key.columns,
        "time": [table.time.name, policy.time_format, policy.timezone and str(policy.timezone)],
        "token": token,
        "newest": newest,
        "also": [list(each) for each in also],
    }


def recover(names: list[str], entry: JournalData, url: str) -> Outcome:
    if entry["version"] != _VERSION:
        raise SweeperError(f"its journal has version {entry['version']}; upgrade sweeper")
    (oid, label), (column, _, zone_name) = entry["table"], entry["time"]
    zone = UTC if zone_name == "UTC" else zone_name and ZoneInfo(zone_name)
    with Session(url, None, zone) as session, session.writing():
        # The dead run's last COMMIT may still be under way.
        session.run(f"SELECT pg_advisory_xact_lock({int(entry['token'])})")
        catalog = Catalog(session)
        relation = catalog.relations.get(oid)
        if not relation or relation.label != label or (key := Key(catalog, relation)).columns != entry["key"]:
            raise SweeperError("the table has been replaced or altered since")
        query = f"SELECT {time_column(catalog, relation, column, zone).value}, {key.values} FROM {key.source}"
        rows = session.rows(f"{query} WHERE {key.among}", *key.parameters(names))
    times = dict(zip(key.names(rows), map(itemgetter(0), rows), strict=True))
    outcome = Outcome([name for name in names if name not in times])
    outcome.warnings = [reused_key(f"{session.name}#{label}/{name}") for name in times if is_newer(times[name], entry)]
    return with_side_effects(outcome, len(names), entry)
