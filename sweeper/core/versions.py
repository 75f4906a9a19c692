"""Reads the version in a name, for `order_by = "version"`."""

import re

from sweeper.core.items import natural_key

# A number that is a word of its own: not the 3 of "python3", the 64 of "x86_64" or the 7 of ".7z".
_START = r"(?<![a-z0-9])(?<!x86_)v?"
_DOTTED = re.compile(rf"{_START}([0-9]+(?:\.(?!7z)[0-9]+)+)")
_GLUED = re.compile(r"([0-9]+(?:\.(?!7z)[0-9]+)+)")
_PLAIN = re.compile(rf"{_START}([0-9]+)(?![a-z0-9])")
_STAGES = ("dev|snapshot|nightly|canary", "alpha|a(?=[0-9])", "beta|b(?=[0-9])", "m(?=[0-9])|preview|pre", "rc")
_PRE_RELEASE = re.compile(
    rf"[-_.~]?(?:{'|'.join(f'({words})' for words in _STAGES)})[-_.]?([0-9]*)(?![a-z0-9])",
)
_PATCH = re.compile(r"[-_.]?(?:post|patch|rev|p|r)[0-9]|[-_+][0-9]|[+a-z]")
_OTHER_PRE_RELEASE, _RELEASE, _AFTER_RELEASE = range(len(_STAGES) + 1, len(_STAGES) + 4)

VersionKey = tuple[tuple[int, ...], int, str]


def version_key(text: str) -> VersionKey | None:
    """Returns a key that sorts older versions first, or None if the text has no version."""
    text = text.lower()
    if not (found := _DOTTED.search(text) or _GLUED.search(text) or _PLAIN.search(text)):
        return None
    numbers, rest = [int(number) for number in found[1].split(".")], text[found.end() :]
    while numbers and not numbers[-1]:  # 1.0 is 1.0.0
        numbers.pop()
    if pre_release := _PRE_RELEASE.match(rest):
        *words, number = pre_release.groups()
        stage = next(position for position, word in enumerate(words) if word)
        return tuple(numbers), stage, natural_key(f"{number or 0}{rest[pre_release.end() :]}")[0]
    stage = _OTHER_PRE_RELEASE if rest.startswith(("-", "~")) else _RELEASE
    return tuple(numbers), _AFTER_RELEASE if _PATCH.match(rest) else stage, natural_key(rest)[0]
