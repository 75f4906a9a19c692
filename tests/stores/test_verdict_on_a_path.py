"""The verdict on one path agrees with what a scan selects in each directory on the way."""

from itertools import product

import pytest

from sweeper.config.globs import Matcher
from sweeper.config.load import load_with
from sweeper.stores.selection.names import select, verdict_on

NAMES = ("a", "a.gz", "a.sum", "a.keep", "20260101", ".dot", "skip", ".sweeper-trash", "lost+found")
POLICIES = [
    {},
    {"match": "**", "type": "file", "exclude": "skip"},
    {"match": "**", "type": "empty_dir"},
    {"match": ["*/*", "a*"], "type": "dir", "companions": "{name}.sum", "exclude": "a/**"},
    {"match": "**", "type": "dir", "name_format": "%Y%m%d", "keep_marker": "{name}.keep"},
    {"match": "*/a*", "type": "file", "action": "compress"},
]


def is_empty(above, name):
    return name == "a"


def selected_depth(policy, parts, is_directory):
    match, exclude = Matcher.for_match(policy.patterns), Matcher.for_exclude(policy.exclude)
    for depth, name in enumerate(parts, 1):
        lists = ([name], []) if is_directory or depth < len(parts) else ([], [name])
        chosen = select(policy, parts[: depth - 1], match, exclude, *lists, lambda name: is_empty((), name))
        if chosen.files or chosen.directories:
            return depth
        if not chosen.to_search:
            break
        match, exclude = match.enter(name), exclude.enter(name)
    return None


@pytest.mark.parametrize("keys", POLICIES)
def test_a_path_is_an_item_exactly_when_a_scan_selects_it(tmp_path, keys):
    table = {"root": "/srv/data", "max_age": "1d", **keys}
    policy = load_with(str(tmp_path / "none.toml"), {"policy": {"p": table}}).policies["p"]
    depths = set()
    for length, is_directory in product((1, 2, 3), (False, True)):
        for parts in product(NAMES, repeat=length):
            verdict = verdict_on(policy, parts, is_directory, is_empty)
            depths.add(depth := selected_depth(policy, parts, is_directory))
            assert (None if verdict.key else verdict.depth) == depth, (parts, is_directory, verdict)
    assert None in depths and len(depths) > 1
