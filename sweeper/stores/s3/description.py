"""Describes an `s3` policy to the views. It selects as a `paths` policy does, so most answers are that one's."""

from collections.abc import Hashable, Iterator, Sequence

from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import as_s3_url
from sweeper.linux.trace import is_within, with_parents
from sweeper.stores.description import Description, NonItem, Rule
from sweeper.stores.files.description import SelectionDescription


class S3Description(Description[S3Policy]):
    def __init__(self, policy: S3Policy) -> None:
        super().__init__(policy)
        self._paths = SelectionDescription(policy)

    def selection_rules(self) -> Iterator[Rule]:
        if self.policy.endpoint:
            yield "Endpoint", self.policy.endpoint
        yield from self._paths.selection_rules()

    def selection_key(self) -> Hashable:
        return self.policy.endpoint, self._paths.selection_key()

    def parse_name(self, text: str) -> str | None:
        return as_s3_url(text)

    def containers_of(self, name: str) -> list[str]:
        return with_parents(name)[1:]

    def may_cover_name(self, name: str) -> bool:
        return self.policy.overlaps(name)

    def rule_against(self, root: str, parts: Sequence[str], is_directory: bool) -> str:
        return self._paths.rule_against(root, parts, is_directory)

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        if not is_within(name, root):
            return None
        if self._paths.may_select(root, name[len(root) + 1 :].split("/"), is_directory=self.policy.type == "dir"):
            return NonItem("The bucket has no such object, or its size leaves it out.")
        return self._paths.why_not_item(root, name)


DESCRIPTION = S3Description
