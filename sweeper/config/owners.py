"""The users that `owner` and `exclude_owner` name."""

import pwd
from dataclasses import field

from sweeper._dataclass import dataclass

_NO_UID = 2**32 - 1


@dataclass(frozen=True)
class User:
    uid: int
    text: str = field(compare=False)
    """As the config has it."""


def parse_users(value: object) -> tuple[User, ...]:
    if value == []:
        raise ValueError("the list is empty; name a user")
    return tuple(map(_user, value if isinstance(value, list) else [value]))


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def _user(value: object) -> User:
    """A number needs no account: containers and deleted users leave files behind."""
    text = str(value).strip() if isinstance(value, str) or type(value) is int else ""
    if text.isascii() and text.isdigit() and int(text) < _NO_UID:
        return User(int(text), text)
    try:
        return User(pwd.getpwnam(text).pw_uid, text)
    except (KeyError, ValueError):
        fix = "correct the name, or give the uid as a number"
        raise ValueError(f"{value!r} is not a user on this host; {fix}") from None
