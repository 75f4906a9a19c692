"""The few requests that sweeper sends, in the best way that each server takes. None of them deletes a version."""

import os
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import is_plain_key, split_url
from sweeper.errors import AbortError, SweeperError
from sweeper.linux.stopping import Stop
from sweeper.stores.s3 import client
from sweeper.stores.s3.client import UNSUPPORTED, ServerError, plain_errors
from sweeper.stores.s3.snapshot import KeySnapshot, Object
from sweeper.stores.s3.versioning import Versioning

MOST_KEYS = 1000
"""In one request."""
_FEW_KEYS = 4
_LOOKS_AT_ONCE = 8
_DIRECTORY_BUCKET = ("--x-s3", "--xa-s3")
_BREAKS_OFF = "the server's listing breaks off, and does not say how it goes on; check the server"
_T = TypeVar("_T")
_R = TypeVar("_R")
_PAUSE_SECONDS = 0.2
_PASSING = ("SlowDown", "InternalError", "ServiceUnavailable", "OperationAborted", "ConditionalRequestConflict")
_Refusals = dict[str, str]
"""An error code for each key that was not deleted."""


class Bucket:
    """Methods raise `SweeperError`."""

    def __init__(self, policy: S3Policy, stop: Stop) -> None:
        self._policy, self._stop = policy, stop
        self._name = split_url(policy.root)[0]
        self._client = client.connect(policy, stop)
        self._is_directory_bucket = self._name.endswith(_DIRECTORY_BUCKET)
        """It lists only whole directories. Behind an access point or a gateway, only its refusal tells so."""

    def close(self) -> None:
        self._client.close()

    def versioning(self) -> Versioning:
        if self._is_directory_bucket:
            return Versioning("Off")
        try:
            answer = self.call("get_bucket_versioning")
        except ServerError as error:
            if error.code in ("AccessDenied", *UNSUPPORTED):
                return Versioning(None)
            raise
        return Versioning(answer.get("Status") or "Off", answer.get("ExcludedPrefixes", ()))

    def versions(self, prefix: str) -> Iterator[tuple[str, str]]:
        """Yields the key and the id of each version that has data. Only a suspension of versioning needs them."""
        onward: dict[str, str] = {}
        seen: set[tuple[str, ...]] = set()
        while True:
            self._stop.check()
            try:
                page = self.call("list_object_versions", Prefix=prefix, **onward)
            except ServerError as error:
                if error.code != "AccessDenied":
                    raise
                fault = f"versioning is suspended in {self._policy.root}, so a delete could destroy an old version"
                raise AbortError("root", f"{fault}; allow s3:ListBucketVersions, so that sweeper can tell") from None
            yield from ((each["Key"], each.get("VersionId") or "null") for each in page.get("Versions", ()))
            if page.get("IsTruncated") is False:
                return
            onward = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker") if page.get(f"Next{name}")}
            if not onward or tuple(onward.values()) in seen:
                raise SweeperError(_BREAKS_OFF)
            seen.add(tuple(onward.values()))

    def objects(self, prefix: str) -> Iterator[Object]:
        for page in self._pages(Prefix=prefix):
            self._stop.check()
            yield from _objects(page, prefix)

    def has_other_than(self, known: KeySnapshot, prefix: str) -> bool:
        """Whether a prefix has gained an object. It ignores a signal, so that a small directory is finished."""
        return any(not each.key.endswith("/") and not known.exactly(each.key) for each in self._listed(prefix))

    def names(self, directory: str, lead: str) -> list[str]:
        """Returns the objects and directories in a directory whose names start with `lead`."""
        names = self._either(lambda: self._names(directory, lead), lambda: self._names(directory, ""))
        return [name for name in names if name.startswith(lead)]

    def find(self, keys: Iterable[str], expect_gone: bool = False) -> dict[str, Object]:
        """Returns those of some objects that exist now. It lists them, since HEAD rounds the time to seconds.

        With `expect_gone` it is quicker for keys that are not there, and may overlook one that is.
        """
        wanted = set(keys)
        return self._either(lambda: self._find_in_ranges(wanted, expect_gone), lambda: self._find_in_parents(wanted))

    def call(self, operation: str, **request: object) -> dict[str, Any]:
        with plain_errors(self._policy):
            answer: dict[str, Any] = getattr(self._client, operation)(Bucket=self._name, **request)
        return answer

    def _either(self, narrowly: Callable[[], _R], by_directory: Callable[[], _R]) -> _R:
        """A directory bucket takes no `StartAfter`, and only prefixes that end in a slash."""
        if not self._is_directory_bucket:
            try:
                return narrowly()
            except ServerError as error:
                if error.code not in UNSUPPORTED:
                    raise
                self._is_directory_bucket = True
        return by_directory()

    def _names(self, directory: str, lead: str) -> list[str]:
        keys: list[str] = []
        for page in self._pages(Prefix=directory + lead, Delimiter="/"):
            self._stop.check()
            keys += [each["Key"] for each in page.get("Contents", ())]
            keys += [each["Prefix"] for each in page.get("CommonPrefixes", ())]
        return list(filter(None, (key[len(directory) :].removesuffix("/") for key in keys)))

    def _find_in_parents(self, wanted: set[str]) -> dict[str, Object]:
        def find(parent: str) -> list[Object]:
            return [each for each in self._listed(parent, Delimiter="/") if each.key in wanted]

        parents = {key[: key.rfind("/") + 1] for key in wanted}
        return {each.key: each for found in in_parallel(find, parents) for each in found}

    def _find_in_ranges(self, wanted: set[str], expect_gone: bool) -> dict[str, Object]:
        found: dict[str, Object] = {}
        waiting, singles = deque(sorted(wanted)), list[str]()
        prefix = os.path.commonprefix(list(wanted))  # noqa: RUF071
        while len(waiting) > _FEW_KEYS:
            singles.append(after := waiting.popleft())  # a range can only start behind a key
            page = next(self._pages(Prefix=prefix, StartAfter=after, MaxKeys=min(4 * len(waiting), MOST_KEYS)))
            listed = list(_objects(page, prefix))
            found.update((each.key, each) for each in listed if each.key in wanted)
            while waiting and (not listed or not page["IsTruncated"] or waiting[0] <= listed[-1].key):
                waiting.popleft()
        # Not every server lists in byte order, so a key's absence from a range proves nothing.
        rest = [*singles, *waiting] if expect_gone else wanted - found.keys()
        return found | {each.key: each for each in in_parallel(self._find_one, rest) if each}

    def _find_one(self, key: str) -> Object | None:
        return next((each for each in self._listed(key, Delimiter="/") if each.key == key), None)

    def _listed(self, prefix: str, **request: object) -> Iterator[Object]:
        return (each for page in self._pages(Prefix=prefix, **request) for each in _objects(page, prefix))

    def _pages(self, **request: object) -> Iterator[dict[str, Any]]:
        """A listing that cannot be followed to its end raises: a part of one would look like fewer backups."""
        onward: dict[str, str] = {}
        seen: set[str] = set()
        while True:
            page = self.call("list_objects_v2", **request | onward)
            if "IsTruncated" not in page:
                raise SweeperError("the server's answer is not an S3 listing; check endpoint")
            yield page
            if not page["IsTruncated"]:
                return
            if not (token := page.get("NextContinuationToken")) or token in seen:
                raise SweeperError(_BREAKS_OFF)
            seen.add(token)
            # SeaweedFS's token is the last key. XML mangles a control character in it, and keys would be skipped.
            is_mangled = "\ufffd" in token and page.get("Contents")
            onward = {"StartAfter": page["Contents"][-1]["Key"]} if is_mangled else {"ContinuationToken": token}


def in_parallel(ask: Callable[[_T], _R], questions: Iterable[_T]) -> list[_R]:
    """No thread outlives the call, so a later policy can fork."""
    if len(questions := list(questions)) < 2:
        return list(map(ask, questions))
    with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
        return list(pool.map(ask, questions))


def _objects(page: dict[str, Any], prefix: str) -> Iterator[Object]:
    for each in page.get("Contents", ()):
        try:
            uploaded = client.parse_time(each["LastModified"]).timestamp()
            found = Object(each["Key"], each.get("ETag", ""), uploaded, int(each["Size"]))
        except KeyError as error:
            raise SweeperError(f"the server's listing has an object without {error}; check the server") from None
        except ValueError:
            raise SweeperError("the server's listing has an unreadable time or size; check the server") from None
        if found.key.startswith(prefix):
            yield found


class _Way(NamedTuple):
    is_bulk: bool
    is_conditional: bool

    def condition(self, name: str, found: Object) -> dict[str, str]:
        return {name: found.etag} if self.is_conditional and found.etag else {}


_WAYS = (_Way(True, True), _Way(True, False), _Way(False, True), _Way(False, False))


class ObjectDeleter:
    """Deletes in bulk or one by one, with or without a condition. Threads share one, which learns what works."""

    def __init__(self, policy: S3Policy, bucket: Bucket, stop: Stop) -> None:
        self._root, self._bucket, self._stop = policy.prefix, bucket, stop
        self._unsupported: set[_Way] = set()

    def delete(self, objects: Sequence[Object]) -> _Refusals:
        """Deletes up to `MOST_KEYS` that have just been looked at. After a `SweeperError`, any may have gone."""
        root = self._root
        if not all(each.key.startswith(root) and each.key != root and is_plain_key(each.key) for each in objects):
            raise SweeperError("a key could lead out of the root; this is a bug in sweeper, please report it")
        refused: _Refusals = {}
        for attempt in range(client.ATTEMPTS):
            time.sleep(_PAUSE_SECONDS * (2**attempt - 1) * random.uniform(0.5, 1))
            for each in objects:
                refused.pop(each.key, None)
            refused |= self._attempt(objects, is_repeat=attempt > 0)
            objects = [each for each in objects if refused.get(each.key) in _PASSING]
            if not objects or self._stop.requested:
                break
        return refused

    def _attempt(self, objects: Sequence[Object], is_repeat: bool) -> _Refusals:
        # One control character would void the XML of a whole request, and a parser may trim spaces.
        awkward = {each for each in objects if not each.key.isprintable() or each.key != each.key.strip()}
        refused: _Refusals = {}
        is_stale = is_repeat
        for way in _WAYS:
            waiting = [each for each in objects if not (way.is_bulk and each in awkward)]
            if not waiting or (way in self._unsupported and way != _WAYS[-1]):
                continue
            if way.is_bulk:
                answers = self._changed(waiting, is_repeat) if is_stale else {}
                answers |= self._send([each for each in waiting if each.key not in answers], way)
            else:
                answers = self._one_by_one(waiting, way, is_repeat)
            again = {key for key, code in answers.items() if code in UNSUPPORTED and way != _WAYS[-1]}
            if len(again) == len(waiting):
                self._unsupported.add(way)
            refused |= {key: code for key, code in answers.items() if key not in again}
            objects = [each for each in objects if each.key in again or (way.is_bulk and each in awkward)]
            is_stale = True
        return refused

    def _one_by_one(self, objects: list[Object], way: _Way, is_repeat: bool) -> _Refusals:
        """So many requests take long, and a server may ignore the condition, so each gets a look of its own."""

        def delete(each: Object) -> _Refusals:
            return self._changed([each], is_repeat) or self._send([each], way)

        answers = in_parallel(delete, (each for each in objects if not each.key.endswith("/")))
        answers += [delete(each) for each in objects if each.key.endswith("/")]  # placeholders go in order
        return {key: code for answer in answers for key, code in answer.items()}

    def _changed(self, objects: list[Object], is_repeat: bool) -> _Refusals:
        """Answers as a server with conditions would. A key that an earlier attempt may have deleted passes."""
        wanted = {each.key: each for each in objects if not each.key.endswith("/")}
        now = self._bucket.find(wanted)
        gone = {} if is_repeat else dict.fromkeys(wanted.keys() - now.keys(), "NoSuchKey")
        return gone | {key: "PreconditionFailed" for key, each in now.items() if each != wanted[key]}

    def _send(self, objects: list[Object], way: _Way) -> _Refusals:
        if not objects:
            return {}
        try:
            if way.is_bulk:
                return self._delete_many(objects, way)
            self._bucket.call("delete_object", Key=objects[0].key, **way.condition("IfMatch", objects[0]))
        except ServerError as error:
            if error.status >= 500 and error.code not in UNSUPPORTED:  # the server may have done some of it
                raise
            return dict.fromkeys((each.key for each in objects), error.code)
        return {}

    def _delete_many(self, objects: list[Object], way: _Way) -> _Refusals:
        listed = [{"Key": each.key, **way.condition("ETag", each)} for each in objects]
        answer = self._bucket.call("delete_objects", Delete={"Objects": listed})
        refused = dict.fromkeys((each.key for each in objects), "NotInTheAnswer")
        was_repeated = answer["ResponseMetadata"].get("RetryAttempts")
        for each in answer.get("Deleted", ()):
            refused.pop(each.get("Key"), None)
        for each in answer.get("Errors", ()):
            if each.get("Code") == "NoSuchKey" and was_repeated:  # the try whose answer was lost has deleted it
                refused.pop(each.get("Key"), None)
            else:
                refused[each.get("Key", "")] = each.get("Code", "")
        return refused
