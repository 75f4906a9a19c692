"""What restoring and emptying both need, even for trash whose policy is gone."""

import os
from collections.abc import Iterable
from dataclasses import replace

from sweeper.config.locations import PathGlob
from sweeper.config.model import Config
from sweeper.config.policy import FilesPolicy
from sweeper.operations.trash.contents import TrashBatch
from sweeper.records.metrics import update_metrics


def with_locks_of(config: Config, name: str, batches: Iterable[TrashBatch]) -> Config:
    """Returns a config in which the policy `name` has a trash, and locks the places of these batches."""
    policy = config.policies.get(name)
    if not isinstance(policy, FilesPolicy):
        policy = FilesPolicy.model_construct(root=())
    strays = {path for each in batches if each.orphaned for path in (each.header.root, os.path.dirname(each.trash))}
    strays.difference_update(os.path.realpath(glob.base) for glob in policy.root)
    update = {"root": (*policy.root, *map(PathGlob, sorted(strays))), "trash": policy.trash or 1.0}
    return replace(config, policies={**config.policies, name: policy.model_copy(update=update)})


def refresh_metrics(config: Config) -> list[str]:
    """Brings the trash's size in the metrics up to date. Returns warnings."""
    return update_metrics(config, None)
