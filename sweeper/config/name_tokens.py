"""The tokens of a `name_format`, what each matches, and where a name stops matching them."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

HINT = 'write it like "{suite}-%Y%m%d-%H%M%S"'
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Code(NamedTuple):
    part: str
    expression: str
    description: str


CODES = {
    "%Y": Code("year", "[0-9]{4}", "four digits"),
    "%y": Code("year", "[0-9]{2}", "two digits"),
    "%m": Code("month", "[0-9]{2}", "two digits"),
    "%b": Code("month", f"(?ai:{'|'.join(month[:3] for month in MONTHS)})", "a month like Jan"),
    "%B": Code("month", f"(?ai:{'|'.join(MONTHS)})", "a month like January"),
    "%d": Code("day", "[0-9]{2}", "two digits"),
    "%j": Code("ordinal", "[0-9]{3}", "three digits"),
    "%e": Code("day", "[ 1-3][0-9]", "two digits, or a space and one"),
    "%G": Code("isoyear", "[0-9]{4}", "four digits"),
    "%V": Code("week", "[0-9]{2}", "two digits"),
    "%a": Code("weekday", f"(?ai:{'|'.join(day[:3] for day in WEEKDAYS)})", "a weekday like Mon"),
    "%A": Code("weekday", f"(?ai:{'|'.join(WEEKDAYS)})", "a weekday like Monday"),
    "%u": Code("weekday", "[0-9]", "a weekday from 1 to 7"),
    "%H": Code("hour", "[0-9]{2}", "two digits"),
    "%M": Code("minute", "[0-9]{2}", "two digits"),
    "%S": Code("second", "[0-9]{2}", "two digits"),
    "%f": Code("fraction", "[0-9]{1,9}", "up to nine digits"),
    "%z": Code("offset", "Z|[+-][0-9]{2}(?::?[0-9]{2}|(?!:?[0-9]))", "Z or an offset like +0100"),
    "%s": Code("epoch", "[0-9]{9,10}", "nine or ten digits"),
}
CODES |= {
    f"%-{letter}": Code(CODES[f"%{letter}"].part, f"[0-9]{{1,{width}}}", f"up to {words} digits")
    for letters, width, words in (("mdHMSV", 2, "two"), ("j", 3, "three"))
    for letter in letters
}
_SHORTHANDS = {"%F": ("%Y", "-", "%m", "-", "%d"), "%T": ("%H", ":", "%M", ":", "%S")}
SECOND = "2"
"""Ends the names of the groups of a second stamp."""


def tokenize(text: str) -> tuple[str, ...]:
    """Codes, fields, wildcards and single characters, with `%F` and `%T` written out."""
    written = re.findall(r"%-?.?|\{\w*(?::\w*)?\}|\*+|.", text, re.S)
    return tuple(token for each in written for token in _SHORTHANDS.get(each, (each,)))


def is_free(token: str) -> bool:
    """Whether the token is a field or a wildcard."""
    return token[0] in "{*"


def takes_any_text(token: str) -> bool:
    return is_free(token) and not token.endswith(":int}")


def description(token: str) -> str:
    """Says what a code, a field or a wildcard expects."""
    return CODES[token].description if token in CODES else "some text" if takes_any_text(token) else "digits"


def expressions(tokens: Sequence[str]) -> list[str]:
    """One regular expression for each token.

    A part of the date is the group `_PART`. Every other group holds the text of a field or a wildcard.
    """
    groups: dict[str, str] = {}
    second = _second_stamp(tokens)
    pieces = [_expression(token, groups, SECOND if index in second else "") for index, token in enumerate(tokens)]
    for run in _numbers(tokens):
        varying = [tokens[each] for each in run if _varies(tokens[each]) or (tokens[each] == "%s" and each in second)]
        if varying and varying[0].startswith("%-"):
            varying += [tokens[each] for each in run if tokens[each] == "%f"]
        if len(varying) > 1:
            raise ValueError(f"nothing says where {varying[0]} ends and {varying[1]} begins; put a separator between")
        # A wildcard must not take the 1 of the day 15.
        if varying and run[0] and is_free(tokens[run[0] - 1]):
            pieces[run[0]] = "(?<![0-9])" + pieces[run[0]]
        if varying and any(map(is_free, tokens[run[-1] + 1 : run[-1] + 2])):
            pieces[run[-1]] += "(?![0-9])"
    for index in second:
        if tokens[index] == "%s" and "%f" in tokens[index + 1 : index + 2]:
            # Or %f would take the last of ten digits, and leave a date in the 1970s.
            pieces[index] = pieces[index].replace("{9,10}", "{10}")
    return pieces


def lazy(expression: str) -> str:
    """The same expression, with fields and wildcards that take as little as they can."""
    return expression.replace("[^/]*", "[^/]*?").replace("[^/]+", "[^/]+?")


def _varies(token: str) -> bool:
    """Whether the token is a number with no fixed width."""
    return token.startswith("%-") or token.endswith(":int}")


def _numbers(tokens: Sequence[str]) -> Iterator[list[int]]:
    """Yields the positions of each run of tokens that match only digits."""

    def is_digits(index: int) -> bool:
        token = tokens[index]
        return _varies(token) or (token in CODES and CODES[token].expression.startswith("["))

    return (list(run) for digits, run in groupby(range(len(tokens)), is_digits) if digits)


def _second_stamp(tokens: Sequence[str]) -> list[int]:
    """Returns the positions of a second stamp's codes: in the last name, a whole date is followed by the same codes.

    Any other code that comes again, as in `%Y/%F`, must repeat its value.
    """
    start = max((index for index, token in enumerate(tokens) if token == "/"), default=0)
    codes = [index for index in range(start, len(tokens)) if tokens[index] in CODES]
    written, half = [tokens[index] for index in codes], len(codes) // 2
    is_twice = sorted(written[:half]) == sorted(written[half:]) == sorted(CODES.keys() & tokens)
    return codes[half:] if is_twice and any(CODES[token].part != "weekday" for token in written) else []


def _expression(token: str, groups: dict[str, str], suffix: str) -> str:
    if token[0] == "*":
        return "([^/]*)"
    if token == "%%":
        return "%"
    if token in CODES:
        group, expression = "_" + CODES[token].part + suffix, CODES[token].expression
    elif token[0] == "%":
        raise ValueError(f"{token!r} is not a supported code; use {' '.join([*CODES, *_SHORTHANDS])}")
    elif token[0] in "{}":
        group, colon, kind = token[1:-1].partition(":")
        if not re.fullmatch(r"[A-Za-z]\w*", group, re.ASCII) or group in ("parent", "none"):
            raise ValueError(f"{token!r} is not a usable field; {HINT}")
        if colon and kind != "int":
            raise ValueError(f"{token!r} has an unknown type; write {{{group}:int}} for digits, or {{{group}}}")
        expression = "[0-9]+" if colon else "[^/]+"
    else:
        return re.escape(token)
    if group not in groups:
        groups[group] = token
        return f"(?P<{group}>{expression})"
    if groups[group] != token:
        raise ValueError(f"{token} and {groups[group]} both give the {group.lstrip('_')}; replace one with *")
    return f"((?P={group}))" if is_free(token) else f"(?P={group})"


def first_mismatch(tokens: Sequence[str], name: str) -> str:
    """A phrase such as `after "dump-2026", where %m expects two digits`, for a name that does not match."""
    pieces = expressions(tokens)
    matched, text = _longest_match(pieces, name)
    if matched == len(tokens):
        return f'{_place(text)}, where the name should end but goes on with "{name[len(text) :]}"'

    # Plain text is reported whole, from where it should have begun.
    while matched and _is_plain(tokens[matched]) and _is_plain(tokens[matched - 1]):
        matched -= 1
    token = tokens[matched]
    plain = "".join(each[0] for each in takewhile(_is_plain, tokens[matched:]))
    if matched and takes_any_text(tokens[matched - 1]) and not is_free(token):
        # A wildcard takes all the rest, so the place to name is where it begins.
        wanted = f'"{plain}"' if plain else f"{token} ({CODES[token].description})"
        before = _prefix(lazy("".join(pieces[: matched - 1])), name)
        return f"{_place(before)}, where no {wanted} follows {tokens[matched - 1]}"
    place = _place(_prefix("".join(pieces[:matched]), name))
    if plain:
        return f'{place}, where the format expects "{plain}"'
    if "(?P=" in pieces[matched]:
        return f"{place}, where {token} must repeat its earlier value"
    return f"{place}, where {token} expects {description(token)}"


def matched_length(tokens: Sequence[str], name: str) -> int:
    """Returns how many tokens fit the start of a name."""
    return _longest_match(expressions(tokens), name)[0]


def _longest_match(pieces: Sequence[str], name: str) -> tuple[int, str]:
    matched, text = 0, ""
    while matched < len(pieces) and (match := re.match("".join(pieces[: matched + 1]), name)):
        matched, text = matched + 1, match[0]
    return matched, text


def _is_plain(token: str) -> bool:
    return token not in CODES and not is_free(token)


def _prefix(expression: str, name: str) -> str:
    match = re.match(expression, name)
    assert match
    return match[0]


def _place(text: str) -> str:
    return f'after "{text}"' if text else "at the start"
