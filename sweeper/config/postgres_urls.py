"""PostgreSQL's URLs. No error here repeats one, since it may have a password in it."""

import re

from sweeper.errors import UsageError

_SCHEME = re.compile(r"\s*postgres(?:ql)?://", re.I)
_HOST = r"(?:\[[0-9A-Fa-f:.]+\]|[-\w.%]*)(?::[0-9]{1,5})?"
_URL = rf"(?a)(?:[^\s:/?#@]+@)?(?P<hosts>{_HOST}(?:,{_HOST})*)/(?P<database>[^\s/?#@]+)(?:\?(?P<query>[^\s#@]*))?"
_HAS_PASSWORD = r"(?is)^[^/?@]*:.*@|(?:^|[?&\s])(?:\w*password|\w+_secret|scram_\w+_key)\s*="
_CONNECTION_STRING = r"""(?isx)\s*(?:
        [A-Za-z][\w+:]*:// | postgres(?:ql)?:  # a URL, even with too few slashes
        | [\w.-]+:[^@]*@[^/]+/  # user:password@host/db
        | password\s*= | \w[\w ]*=.*\b(?:password|pwd|dbname|host|user)\s*=  # keywords, of libpq or another driver
    )"""
_EXAMPLE = 'write it like "postgresql://user@host/db"'
_NO_PASSWORD = (
    "has a password in it, which would end up in logs; take it out, and put it in ~/.pgpass, "
    "or in a file of that format that the URL names with ?passfile=/etc/sweeper/pgpass"
)


def names_a_server(text: str) -> bool:
    """Whether a `database` is meant as a connection string of any kind, and so must not be echoed as a path."""
    return bool(re.match(_CONNECTION_STRING, text))


def is_postgres(text: str) -> bool:
    return bool(_SCHEME.match(text))


def check_typed_name(text: str) -> None:
    """Raises `UsageError` for a PostgreSQL URL that is not valid, so that it is never repeated or stored as a path."""
    if re.match(r"\s*(?:jdbc:)?postgres[\w+]*://", text, re.I):
        try:
            parse_name(re.sub(r"^.*?://", "postgresql://", text, count=1, flags=re.S))
        except ValueError as error:
            raise UsageError(f"the URL {error}") from None
        if not is_postgres(text):
            raise UsageError(f"the URL must start with postgresql://; {_EXAMPLE}")


def parse_url(text: str) -> str:
    """Returns the URL for libpq. Raises `ValueError` if it has a password, or does not name its database."""
    from urllib.parse import unquote  # slow to load, and every run asks `is_postgres`

    if not (scheme := _SCHEME.match(text)):
        raise ValueError(f"must be the path of a SQLite file, or a PostgreSQL URL; {_EXAMPLE}")
    rest = text[scheme.end() :].strip()
    if re.search(_HAS_PASSWORD, rest) or re.search(_HAS_PASSWORD, "?" + unquote(rest.partition("?")[2])):
        raise ValueError(_NO_PASSWORD)
    if not (match := re.fullmatch(_URL, rest)) or "dbname" in _options(match):
        raise ValueError(f"must end in the database's name, with %40 for an @ and %20 for a space; {_EXAMPLE}")
    return f"postgresql://{rest}"


def database_name(url: str) -> str:
    """Returns what the log and the holds call a database: its URL without the user and the options."""
    from urllib.parse import quote, unquote

    match = re.fullmatch(_URL, parse_url(url).removeprefix("postgresql://"))
    assert match
    options, hosts = _options(match), match["hosts"]
    if host := options.get("host") or (not hosts and (options.get("hostaddr") or options.get("service"))):
        hosts = quote(host, safe=",") + "".join(re.findall(r":[0-9]+$", hosts))
    if port := options.get("port"):
        hosts = re.sub(r":[0-9]+$", "", hosts) + ":" + quote(port, safe=",")
    hosts = re.sub(r":5432(?=,|$)", "", hosts if "%" in hosts else hosts.lower())
    return f"postgresql://{hosts}/{quote(unquote(match['database']), safe='')}"


def parse_name(text: str) -> tuple[str, str]:
    """Splits `URL#table/key` into the database's name and the rest, which may be empty. Raises `ValueError`."""
    url, _, rest = text.partition("#")
    return database_name(url.rstrip("/")), rest


def _options(match: re.Match[str]) -> dict[str, str]:
    from urllib.parse import unquote

    pairs = (pair.partition("=") for pair in (match["query"] or "").split("&"))
    return {unquote(key): unquote(value) for key, _, value in pairs}
