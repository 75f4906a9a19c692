"""Notices what its writer cannot have meant: a number or a glob that is valid all the same, or a word with a slip."""

import re
from collections.abc import Iterable

from sweeper.config import globs

_SET = r"\[[!^]?(?:\[:\w+:\]|[^/])(?:\[:\w+:\]|[^]/])*\]"
_BRACES = r"\{[^{}]*\}"
_REGEX = r"(?:^|/)\^|\$$|\||[].]\+(?![0-9[?])|\]\{[0-9]+\}"
_REGEX_ESCAPES = r"\\[dws]|\.\*.*\\\."
_THOUSANDS = re.compile(r"(?<![0-9.])([1-9][0-9]{0,2})\.([0-9]{3})(?![0-9.])")


class Stored(str):
    """Text that an earlier run accepted. It keeps the meaning that it had then."""


def check_number(text: str) -> None:
    """Raises `ValueError` for a dot that many countries write between thousands."""
    if not isinstance(text, Stored) and (found := _THOUSANDS.search(text)):
        before, after = text[: found.start()], text[found.end() :]
        fraction = found[0].rstrip("0").rstrip(".") if found[0].endswith("0") else found[0] + "0"
        fix = f'write "{before}{found[1]}{found[2]}{after}" or "{before}{fraction}{after}"'
        raise ValueError(f"{text!r} could have a thousands separator or a decimal point; {fix}")


def check_glob(text: str, *, takes_list: bool = True) -> None:
    """Raises `ValueError` for a glob that would silently match nothing."""
    if isinstance(text, Stored):
        return
    # What is escaped or in a set is there on purpose.
    bare = re.sub(_SET, "[_]", re.sub(r"\\.", "_", text, flags=re.S))
    alternatives = globs.expand_braces(bare)
    if any(each != each.strip() for each in alternatives) or re.search(r"\{[^{}]*,\s", bare):
        raise _refusal(text, "has a stray space; remove it", "space")
    if any(each.startswith("!") for each in alternatives):
        raise _refusal(text, "starts with !, but a glob cannot be negated; name what must stay in exclude", "!")
    if re.fullmatch(r"""(['"]).+\1""", bare):
        raise _refusal(text, "has a second pair of quotes; remove it", "quote")
    if re.search(r"\w\\\*\*", text):
        raise ValueError(f"{text!r} has a backslash between directories; write a slash")
    if _is_regex(text, bare):
        fault = 'is a regular expression; write a glob, like "*.log", "app-[0-9]*" or "*.{gz,xz}"'
        raise _refusal(text, fault, "^, $, | or +")
    if re.fullmatch(r"\.\*\w+\.\*", text):
        fix = f'write "*{text[2:-2]}*", or "./{text}" for names that start with a dot'
        raise ValueError(f"{text!r} is a regular expression; {fix}")
    if parts := _list_in(text, bare):
        fix = "[" + ", ".join(f'"{part}"' for part in parts) + "]" if takes_list else f'"{{{",".join(parts)}}}"'
        raise _refusal(text, f"is one pattern, not a list; write {fix}", "separator")


def mark_as_meant(glob: str) -> str:
    """Returns a glob with the same meaning that `check_glob` accepts. Its commas must be escaped already."""
    try:
        check_glob(glob)
    except ValueError:
        marked = re.sub(rf"(\\.|{_SET})|([\s!^$|+;'\x22])", lambda found: found[1] or f"\\{found[2]}", glob)
        return marked if marked != glob else f"./{glob}"
    return glob


def _is_regex(text: str, bare: str) -> bool:
    return bool(re.search(_REGEX, bare) or re.search(_REGEX_ESCAPES, text.replace("\\\\", "_")))


def _list_in(text: str, bare: str) -> list[str]:
    """Returns the patterns that were run together, if any were."""
    if re.fullmatch(r"\*\.[\w.]+(?:[ ;]+\*\.[\w.]+)+", text):
        return re.split("[ ;]+", text)
    if re.search(r";(?![0-9]|$)", bare) and "=" not in bare:  # a name can have a version, or a URL's parameters
        return [part.strip() for part in text.split(";") if part.strip()]
    while re.search(_BRACES, bare):
        bare = re.sub(_BRACES, "_", bare)
    if "," not in bare.removesuffix(",v").replace(":2,", ""):  # RCS and Maildir have such names
        return []
    return [part.strip() for part in re.split(r",(?![^{]*\})", text) if part.strip()]


def _refusal(text: str, fault: str, character: str) -> ValueError:
    return ValueError(
        f"{text!r} {fault}. If the name really has that {character}, put a backslash before it, in 'single quotes'"
    )


def nearest(word: str, known: Iterable[str]) -> list[str]:
    """The known words that equal `word` but for case and separators, or else those that are one slip away.

    Anything looser guesses at meaning, and `min_size` is as close to `valid_min_size` as `keep` is to `min_keep`.
    """
    typed, spellings = _letters(word), {each: _letters(each) for each in known}
    same = [each for each, letters in spellings.items() if letters == typed]
    return same or [each for each, letters in spellings.items() if _one_slip_apart(typed, letters)]


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """The question to ask, if just one known word is near."""
    found = nearest(word, known)
    return f"did you mean {found[0]!r}?" if len(found) == 1 else None


def _letters(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def _one_slip_apart(one: str, other: str) -> bool:
    """Whether one letter is added, dropped or changed, or two neighbours are swapped."""
    if abs(len(one) - len(other)) > 1:
        return False
    same = next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return one != other
    one, other = one[same:], other[same:]
    swapped = one[1::-1] + one[2:]
    return one[1:] in (other, other[1:]) or other[1:] == one or swapped == other
