"""The variables that a config reads. An armed run gets the values that `arm` saw, whatever starts it."""

import os
import re
from collections.abc import Iterator

from sweeper.config.fields import secret_keys
from sweeper.config.model import Config, Settings
from sweeper.config.policy import KINDS
from sweeper.config.source import read_documents

_VARIABLE = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)", re.ASCII)
_OWN_HOME = re.compile(r"(^|:-)~($|[/}])")
_SECRET_KEYS = secret_keys(Settings, *KINDS.values())
_NEVER_EXPANDED = ("where", "query", "match", "exclude", "disposable", "name_format", "delete_branch")


def pinned_environment(config: Config) -> dict[str, str]:
    """Returns the present value of each variable that the config reads. An unset one is empty, so its default holds."""
    documents = read_documents(config.files[0].path, drop_ins=True)
    texts = [text for _, document in documents for text in _texts(document)]
    pinned = {name: os.environ.get(name, "") for text in texts for name in _VARIABLE.findall(text) if name}
    if any(map(_OWN_HOME.search, texts)):
        pinned["HOME"] = os.environ.get("HOME") or os.path.expanduser("~")
    return dict(sorted(pinned.items()))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            if key in _SECRET_KEYS and isinstance(each, str | list):
                # Only the path of a secret's file is expanded. What looks like a variable in a password is part of it.
                yield from _texts([entry for entry in each if isinstance(entry, dict)])
            elif isinstance(each, dict) or key not in _NEVER_EXPANDED:
                yield from _texts(each)
