"""An `s3` policy takes from a bucket what the model takes from the same tree of files.

A server cannot backdate an object, so a stand-in lists the tree. tests/servers/s3 has the real servers.
"""

import contextlib

from tests.reference import adapter, generator
from tests.reference.case import ME, Case, Node, listed, within
from tests.reference.harness import Status, on_disk
from tests.reference.model.run import predict
from tests.reference.model.selection import Disk

_ROOT = "@/data/a"
_BUCKET = "s3://bucket/"


def buckets_agree_with_the_model(draft, draws=8):
    drawn = draft.case
    if draft.kind != "paths" or draft.roots != [_ROOT]:
        return 0
    nodes = {path: node for path, node in drawn.nodes.items() if within(path, "@/data") and node.type != "link"}
    # No object is read, so none says what Jenkins keeps.
    nodes = {path: node._replace(content=b"x" * len(node.content)) for path, node in nodes.items()}
    statuses = {path: _status(node, drawn.now) for path, node in nodes.items()}
    for path, status in statuses.items():  # a directory in a bucket has no time of its own
        statuses[path] = status._replace(mtime=max(s.mtime for each, s in statuses.items() if within(each, path)))
    holds = {path: seconds for path, seconds in drawn.holds.items() if within(path, "@/data")}
    files = Case(drawn.label, drawn.now, nodes=nodes, holds=holds, settings={"state_dir": "@/state"})
    local = Case(drawn.label, drawn.now, settings=files.settings, holds=holds)
    local.add(local.config_file, Node("file"))
    for number in range(draws):
        if number:
            generator.redraw_retention(draft)
        files.policies["first"] = keys = _keys_for_s3(draft)
        local.policies["first"] = keys | {"kind": "s3", "root": _url(_ROOT), "endpoint": "http://127.0.0.1:1"}
        with on_disk(local) as site, _in_a_bucket(site, statuses):
            got = site.outcome(site.plan("first")).deleted
        expected = set(map(_url, predict(Disk(statuses, files, is_bucket=True), "first")[0]))
        assert got == expected, f"the bucket loses {got}, but the model has {expected}\n{files}"
    return draws


def _url(path):
    return path.replace("@/", _BUCKET)


def _keys_for_s3(draft):
    unfit = ("preset", "allow_tier", "on_change")
    keys = {
        key: value for key, value in draft.keys.items() if key in adapter.KINDS["s3"].model_fields and key not in unfit
    }
    if keys.get("type", "dir") not in ("dir", "file"):
        keys["type"] = "file" if "valid_marker" not in keys else "dir"
    if not {*listed(keys.get("age_from"))} <= {"mtime", "name"}:
        del keys["age_from"]
    if keys.get("order_by") == "own_mtime":
        del keys["order_by"]
    if not {*generator.KEEP_RULES, "keep_chains", "max_count", "max_total_size"} & {*keys}:
        keys["max_age"] = "2d"
    return keys | {"root": _ROOT}


def _status(node, now):
    size, time = len(node.content) * (node.type == "file"), now - node.age
    return Status(node.type, size, size, time, time, time, None, ME)


@contextlib.contextmanager
def _in_a_bucket(site, statuses):
    """Each directory is a placeholder object, which has its time."""
    objects = [(path[2:] + "/" * (s.type == "dir"), s.mtime, s.size) for path, s in statuses.items()]
    holds = [(_url(site.short(path)), end) for path, end in site.holds()]
    with adapter.with_bucket(objects), adapter.with_holds(lambda: holds):
        yield
