"""A real, small filesystem for `purge --free`."""

import pytest


@pytest.fixture
def disk(world, mounts):
    return mounts.tmpfs("srv", "size=20m")
