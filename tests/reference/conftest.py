import time

import pytest

from tests.reference.adapter import share_host_facts


@pytest.fixture(autouse=True)
def host():
    with pytest.MonkeyPatch.context() as patch:
        share_host_facts(patch)
        patch.setenv("TZ", "UTC")  # as the model assumes
        time.tzset()
        yield
    time.tzset()
