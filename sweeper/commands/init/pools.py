"""Recognises what goes by age alone: rotated logs, hashed caches, and anything else."""

import os
import re
from collections.abc import Sequence

from sweeper.commands.init import layout
from sweeper.commands.init.layout import Layout, Level, SeenEntry
from sweeper.commands.init.spelling import as_glob
from sweeper.importing.roots import exclude_for

_ZIPS = ("gz", "bz2", "xz", "zst", "lz4", "zip")
_ZIP = rf"(?:\.(?:{'|'.join(_ZIPS)}))?"
_ZIP_GLOB = "{,." + ",.".join(_ZIPS) + "}"
_STAMP = r"(?:19|20)\d\d[-_.]?\d\d[-_.]?\d\d(?:[-_.T:]?\d+)*"
_ROTATED = re.compile(
    rf"(?P<base>.*?)(?:(?<![^-_.]){_STAMP}|(?<=\.)1[5-9]\d{{8}}|(?<=\D\.)\d{{1,3}})"
    rf"(?P<end>(?:\.(?:log|txt|out|json))?){_ZIP}"
)
_LOG = re.compile(
    r"(?<![a-z])(?:logs?|out|err)(?![a-z])|^(?:syslog|messages|secure|maillog|cron|[wb]tmp|dmesg|debug)\b"
)
_HASH = re.compile(r"[0-9a-fA-F]{16}|^(?=[a-z]*\d[a-z]+\d)[0-9a-z]{20}|^[0-9A-F]{8}$")
_SPREADER = re.compile(r"[0-9a-f]{1,3}|[0-9A-F]{1,3}|[0-9a-z]{2}")
_CACHE = re.compile(r"caches?(?![a-z])|thumb(?:nail)?s?/|/sess_|squid|go-build", re.IGNORECASE)
_SESSION = re.compile(r"sessions?/[^.]*$", re.IGNORECASE)  # with a suffix, it may be a recording of one
_EVIDENCE_WORDS = ("audit", "transaction", "ledger", "billing", "payment")
_EVIDENCE = re.compile("|".join(_EVIDENCE_WORDS), re.IGNORECASE)
_EVIDENCE_GLOBS = [f"*{{{word},{word.title()},{word.upper()}}}*" for word in _EVIDENCE_WORDS]
_NOTES = re.compile(
    r"(?:readme|licen[cs]e|notes?|changelog|makefile|index|lock|cachedir|backup)(?:\.(?:md|txt|html?|log|tag))?"
    r"|.*\.(?:sh|conf|cfg|ini|toml|ya?ml|pid|lock|key|pem|db|sqlite3?)",
    re.IGNORECASE,
)
_MOST_GLOBS = 30


def is_rotated_log(entry: SeenEntry) -> bool:
    found = None if entry.is_directory else _ROTATED.fullmatch(entry.name)
    return bool(found and _LOG.search(found["base"] + found["end"]))


def logs(levels: Sequence[Level]) -> Layout | None:
    files = [each for level in levels for each in level.entries if not each.is_directory]
    if not (items := list(filter(is_rotated_log, files))):
        return None
    globs = sorted({_log_glob(each.path) for each in items})
    if len(globs) > _MOST_GLOBS:
        globs = sorted({re.sub(r"[^/]+/", "*/", each) for each in globs})
    keys: dict[str, object] = {"match": globs, "type": "file", "min_keep": 0}
    strays = [each.path for each in files if not is_rotated_log(each)]
    sort = layout.AUDIT_LOGS if any(_EVIDENCE.search(each.path) for each in items) else layout.LOGS
    found = Layout(sort, items, max(level.scale for level in levels), keys=keys, strays=strays)
    if sort is layout.LOGS and any(re.search(r"(?:^|/)\*", each) for each in globs):
        keys["exclude"] = _EVIDENCE_GLOBS
        found.seen.append("Logs that are added later are selected too, except those of audits or transactions.")
    return found


def _log_glob(path: str) -> str:
    directory, name = os.path.split(path)
    found = _ROTATED.fullmatch(name)
    assert found
    number = name[found.end("base") : found.start("end")]
    is_stamp = re.match(r"\d{4}", number)
    if found["end"]:
        rest = ("[12][0-9][0-9][0-9]*" if is_stamp else "[0-9]*") + found["end"] + "*"
    else:  # no `*`, which would take a log that somebody has set aside as `app.log.1-incident`
        rest = ("[12]" + "?" * (len(number) - 1) if is_stamp else "[0-9]{,[0-9],[0-9][0-9]}") + _ZIP_GLOB
    # Logs that are added later are rotated in the same way.
    base = re.sub(r"^.+(?=\.log[-_.]$)", "*", as_glob(found["base"]))
    return os.path.join(as_glob(directory), base) + rest


def hashed(top: str, levels: Sequence[Level]) -> Layout | None:
    """Files named by hash, in the root or in directories that only spread them out."""
    files = [(each, level.scale) for level in levels for each in level.entries if not each.is_directory]
    found = [(each, scale) for each, scale in files if _HASH.search(each.name) and _is_spread(each)]
    if len(found) < 3 or 2 * len(found) <= len(files):
        return None
    items = [each for each, _ in found]
    where = "/".join([*top.split("/")[-3:], items[0].path])
    is_cache = bool(_CACHE.search(where) or _SESSION.search(where))
    is_cache |= os.path.exists(os.path.join(top, "CACHEDIR.TAG"))
    keys: dict[str, object] = {
        "match": sorted({_hash_glob(each.path) for each in items}),
        "type": "file",
        "age_from": ["mtime", "atime"],
        "min_keep": 0,
    }
    strays = [each.path for each, _ in files if not _HASH.search(each.name)]
    scale = sum(scale for _, scale in found) / len(found)
    return Layout(layout.CACHE if is_cache else layout.HASHED, items, scale, keys=keys, strays=strays)


def _is_spread(entry: SeenEntry) -> bool:
    *above, _ = entry.path.split("/")
    if not above:  # `app-HASH.tar` is a build
        return bool(_HASH.match(entry.name.removeprefix("sess_")))
    return bool(_SPREADER.fullmatch(above[-1]))


def _hash_glob(path: str) -> str:
    *above, name = path.split("/")
    parts = ["?" * len(each) if _SPREADER.fullmatch(each) else as_glob(each) for each in above]
    if name.startswith("sess_"):
        return "/".join([*parts, "sess_*"])
    if re.fullmatch("[0-9A-F]{8}", name):
        return "/".join([*parts, "[0-9A-F]" * 8])
    # Narrow enough to miss a `settings.json` that is put there later.
    start = "[0-9a-fA-F]" * 4 if re.match("[0-9a-fA-F]{16}", name) else "????"
    return "/".join([*parts, start + "?" * 12 + "*"])


def anything(level: Level) -> Layout:
    strays = [each.path for each in level.entries if _NOTES.fullmatch(each.name)]
    strays += map(os.path.basename, level.links)
    items = [each for each in level.entries if each.path not in strays]
    keys: dict[str, object] = {"exclude": list(map(exclude_for, strays))} if strays else {}
    return Layout(layout.UNKNOWN, items, level.scale, keys=keys, strays=strays)
