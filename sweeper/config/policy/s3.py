"""The kind whose items are the objects beneath a prefix of a bucket."""

from collections.abc import Iterator
from typing import Annotated

from sweeper.config import fields as f
from sweeper.config.keys import Key
from sweeper.config.policy.base import Conflict
from sweeper.config.policy.selection import ArrangedPolicy
from sweeper.config.s3_urls import split_url

_CHOICES = {"type": ("any", "dir", "file"), "age_from": ("mtime", "name"), "order_by": ("time", "name", "version")}
"""A bucket has no links, no empty directories and only one time for each object."""


class S3Policy(ArrangedPolicy):
    root: Annotated[
        f.S3Root, Key("The bucket and the prefix to clean, like `s3://backups/db`.", is_per_policy=True, record="text")
    ]
    # An object of the same name on another server is another item.
    endpoint: Annotated[
        f.Endpoint | None, Key("The server, such as `https://s3.example.org`.", default="AWS", is_how_items_go=True)
    ] = None
    region: Annotated[f.Text | None, Key("The bucket's region, where the server needs one.")] = None
    profile: Annotated[f.Text | None, Key("A profile in `credentials_file`, or else in the user's AWS config.")] = None
    credentials_file: Annotated[
        f.Path | None, Key("An AWS credentials file, which is then the only source of credentials.")
    ] = None

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.root,)

    @property
    def server(self) -> str:
        return f"s3://{split_url(self.root)[0]}" + (f" at {self.endpoint}" if self.endpoint else "")

    @property
    def prefix(self) -> str:
        """What every key starts with: nothing, or whole segments and a slash."""
        return split_url(self.root + "/")[1]

    def overlaps(self, url: str) -> bool:
        """Whether a URL is in, at or above the root."""
        return f"{url}/".startswith(f"{self.root}/") or f"{self.root}/".startswith(f"{url}/")

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        for key, choices in _CHOICES.items():
            value = getattr(self, key)
            for word in value if isinstance(value, tuple) else filter(None, [value]):
                if word not in choices:
                    yield key, f.not_one_of(word, choices)
        if self.allow_tier:
            yield "allow_tier", "areas are directories on this host, and no bucket lies in one; remove the key"
        if self.region and not self.region.replace("-", "").isalnum():
            yield "region", 'is not the name of a region; write it like "eu-central-1"'
