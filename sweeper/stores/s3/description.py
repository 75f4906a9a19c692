"""Describes an `s3` policy to the views. It selects as a `paths` policy does, so most answers are that one's."""

from collections.abc import Hashable, Iterator

from sweeper._text import with_parents
from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import as_s3_url
from sweeper.linux.trace import is_within
from sweeper.stores.description import NonItem, Rule
from sweeper.stores.files.description import SelectionDescription


class S3Description(SelectionDescription[S3Policy]):
    def selection_rules(self) -> Iterator[Rule]:
        if self.policy.endpoint:
            yield "Endpoint", self.policy.endpoint
        yield from super().selection_rules()

    def selection_key(self) -> Hashable:
        return self.policy.endpoint, super().selection_key()

    def parse_name(self, text: str) -> str | None:
        return as_s3_url(text)

    def containers_of(self, name: str) -> list[str]:
        return with_parents(name)[1:]

    def may_cover_name(self, name: str) -> bool:
        return self.policy.overlaps(name)

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        if not is_within(name, root):
            return None
        if self.may_select(root, name[len(root) + 1 :].split("/"), is_directory=self.policy.type == "dir"):
            return NonItem("The bucket has no such object, or its size leaves it out.")
        return super().why_not_item(root, name)


DESCRIPTION = S3Description
