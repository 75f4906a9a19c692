"""Makes the boto3 client, and words its errors. A library's own text is never shown: it can repeat a secret."""

import base64
import configparser
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import Any
from xml.etree import ElementTree

from sweeper.config.policy import S3Policy
from sweeper.config.secret import Secret
from sweeper.errors import SweeperError, needs_extra
from sweeper.linux.stopping import Stop

with needs_extra("s3", "a policy of kind 's3'"):
    import boto3
    import botocore.session
    from botocore import exceptions
    from botocore.config import Config
    from botocore.loaders import create_loader
    from urllib3.exceptions import HTTPError

CONNECT_SECONDS = 5
READ_SECONDS = 30
ATTEMPTS = 5
_CONNECTIONS = 32
UNSUPPORTED = ("NotImplemented", "MethodNotAllowed", "MalformedXML", "InvalidRequest", "InvalidArgument", "405", "501")
"""How servers refuse a request, or a part of one, that they do not know."""

_LISTED_OBJECT = re.compile(rb"<Contents>.*?</Contents>", re.DOTALL)
_shared_loader = cache(create_loader)  # each would read the description of S3 again, which takes 20 MB
_CHECK_KEYS = "check credentials_file, profile or the AWS variables"
_ADVICE = {
    "NoSuchBucket": "the bucket does not exist; check root and endpoint",
    "InvalidAccessKeyId": f"the server does not know the access key; {_CHECK_KEYS}",
    "SignatureDoesNotMatch": f"the secret key is wrong; {_CHECK_KEYS}",
    "ExpiredToken": "the credentials have expired; renew them",
    "AccessDenied": "access is denied; allow s3:ListBucket, s3:GetObject and s3:DeleteObject",
    "RequestTimeTooSkewed": "this host's clock differs from the server's; set it",
    "AuthorizationHeaderMalformed": "the bucket is in another region; set region",
    "PermanentRedirect": "the bucket is in another region; set region",
    "SlowDown": "the server still throttles after several tries; run later, or set max_rate",
}


class ServerError(SweeperError):
    """The server answered with an error."""

    def __init__(self, code: str, status: int) -> None:
        super().__init__(in_words(code))
        self.code, self.status = code, status


def in_words(code: str) -> str:
    code = re.sub(r"[^\w.-]", "", code)[:60] or "no error code"
    return f"{code}: {_ADVICE.get(code, 'the server refused; its own log may say why')}"


def connect(policy: S3Policy, stop: Stop) -> Any:
    """Sends nothing to the server. Raises `SweeperError`."""
    with plain_errors(policy):
        core = botocore.session.get_session()
        core.register_component("data_loader", _shared_loader(core.get_config_variable("data_path")))
        core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=parse_time)
        if policy.credentials_file:
            core.set_credentials(*_read_credentials(policy.credentials_file, policy.profile or "default"))
        session = boto3.Session(botocore_session=core, profile_name=None if policy.credentials_file else policy.profile)
        config = Config(
            connect_timeout=CONNECT_SECONDS,
            read_timeout=READ_SECONDS,
            retries={"mode": "standard", "total_max_attempts": core.get_config_variable("max_attempts") or ATTEMPTS},
            max_pool_connections=_CONNECTIONS,
            parameter_validation=False,
        )
        client = session.client("s3", endpoint_url=policy.endpoint, region_name=policy.region, config=config)
    client.meta.events.register("before-sign.s3.DeleteObjects", _add_content_md5)
    client.meta.events.register("before-parse.s3.ListObjectsV2", _read_listing)
    client.meta.events.register("before-parse.s3.ListObjectVersions", _read_listing)
    client.meta.events.register("after-call.s3.GetBucketVersioning", _add_excluded_prefixes)
    client.meta.events.register_first("needs-retry.s3", partial(_give_up_early, lambda: stop.requested))
    return client


@contextmanager
def plain_errors(policy: S3Policy) -> Iterator[None]:
    """Turns whatever boto3 raises into a `SweeperError`."""
    server = policy.endpoint or "S3"
    try:
        yield
    except exceptions.ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        raise ServerError(str(error.response.get("Error", {}).get("Code") or status), status) from None
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise SweeperError("there are no complete S3 credentials; set credentials_file or profile") from None
    except exceptions.ProfileNotFound:
        raise SweeperError("this user's AWS config has no such profile; check profile and $AWS_PROFILE") from None
    except exceptions.SSLError:
        raise SweeperError(f"TLS failed with {server}; check endpoint, and its certificate") from None
    except exceptions.ReadTimeoutError:
        raise SweeperError(f"{server} did not answer within {READ_SECONDS} seconds; check the server") from None
    except (exceptions.ConnectionError, exceptions.ConnectionClosedError, HTTPError):
        raise SweeperError(f"cannot reach {server}; check endpoint, the server and the network") from None
    except SweeperError:
        raise
    except Exception as error:  # its parser and its credential providers share no base class
        raise SweeperError(
            f"cannot use {server} ({type(error).__name__}); check that it speaks S3, and the region and credentials"
        ) from None


def parse_time(text: str) -> datetime:
    """Much quicker than boto3's own parser. Raises `ValueError`."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parsedate_to_datetime(text)  # a header
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _read_credentials(path: str, profile: str) -> tuple[str, str, str | None]:
    """boto3 would pass over a missing file, and go on to whatever other credentials the host has."""
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(Secret(file=path).reveal())
        keys = parser[profile]
        found = keys["aws_access_key_id"], keys["aws_secret_access_key"], keys.get("aws_session_token")
    except (configparser.Error, KeyError):
        found = "", "", None
    if not all(re.fullmatch(r"[ -~]+", each) for each in (*found[:2], found[2] or "-")):
        wanted = f"[{profile}] with one aws_access_key_id and one aws_secret_access_key"
        raise SweeperError(f"{path} is not an AWS credentials file that has {wanted}; correct it")
    return found


def _add_content_md5(request: Any, **_: object) -> None:
    """Servers from before 2025 demand it, and do not know the CRC32 that boto3 sends in its place."""
    if "Content-MD5" not in request.headers:
        digest = hashlib.md5(request.body, usedforsecurity=False).digest()
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _read_listing(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    """Reads whether a listing goes on, and takes its objects out, with their fields as text.

    boto3 takes any word but "true" for the end of a listing, and its parser would take most of a run's time.
    """
    try:
        page = ElementTree.fromstring(response_dict["body"], ElementTree.XMLParser(encoding="utf-8"))
    except ElementTree.ParseError:
        return  # boto3 finds that too, and repeats the request
    if (is_truncated := page.findtext("{*}IsTruncated")) is not None:
        customized_response_dict["IsTruncated"] = is_truncated.strip().lower() not in ("false", "0")
    if objects := page.findall("{*}Contents"):
        customized_response_dict["Contents"] = list(map(_fields, objects))
        response_dict["body"] = _LISTED_OBJECT.sub(b"", response_dict["body"])


def _fields(element: ElementTree.Element) -> dict[str, str]:
    return {field.tag.rpartition("}")[2]: field.text or "" for field in element}


def _add_excluded_prefixes(http_response: Any, parsed: dict[str, Any], **_: object) -> None:
    """They are MinIO's extension, which boto3's parser drops."""
    if parsed.get("Status") == "Enabled":
        found = ElementTree.fromstring(http_response.content).iterfind("{*}ExcludedPrefixes/{*}Prefix")
        parsed["ExcludedPrefixes"] = tuple(each.text or "" for each in found)


def _give_up_early(is_stopping: Callable[[], bool], caught_exception: Exception | None, **_: object) -> None:
    """A silent server gets one timeout, and a run that is told to stop does not wait for a dead one."""
    if caught_exception and (isinstance(caught_exception, exceptions.ReadTimeoutError) or is_stopping()):
        raise caught_exception
