"""The only place that names sweeper's private parts for tests. After a rename, mend it in `names`.

A patch for `World.run` sees this package as `seams`. Its modules are sent there as one text, so they import nothing
from `tests` but each other.
"""

from tests.support.seams.forging import *  # noqa: F403
from tests.support.seams.hooks import *  # noqa: F403
from tests.support.seams.names import *  # noqa: F403
