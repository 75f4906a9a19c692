"""Sends deletes in the best way that the server takes: in bulk or one by one, with or without a condition.

None of them names a version.
"""

import random
import time
from collections.abc import Sequence
from typing import NamedTuple

from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import is_plain_key
from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop
from sweeper.stores.s3 import client
from sweeper.stores.s3.bucket import Bucket, in_parallel
from sweeper.stores.s3.client import UNSUPPORTED, RefusedError
from sweeper.stores.s3.snapshot import Object

_PAUSE_SECONDS = 0.2
_PASSING = ("SlowDown", "InternalError", "ServiceUnavailable", "OperationAborted", "ConditionalRequestConflict")
_Refusals = dict[str, str]
"""An error code for each key that was not deleted."""


class _Way(NamedTuple):
    is_bulk: bool
    is_conditional: bool

    def condition(self, name: str, found: Object) -> dict[str, str]:
        return {name: found.etag} if self.is_conditional and found.etag else {}


_WAYS = (_Way(True, True), _Way(True, False), _Way(False, True), _Way(False, False))


class Deleter:
    """Threads share one, so that the server's limits are learnt once."""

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
        except RefusedError as error:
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
