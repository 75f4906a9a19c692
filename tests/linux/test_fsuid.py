import pytest

from tests.support.databases import Db
from tests.support.users import NOBODY


@pytest.mark.root
@pytest.mark.parametrize("capability", ["setuid", "setgid"])
def test_root_that_cannot_become_the_owner_leaves_the_database_alone(world, capability):
    database = Db(world).fill(old=2, new=1)
    database.policy()
    world.give_to(NOBODY, "app")
    ran = world.run("--execute", wrapper=("setpriv", f"--bounding-set=-{capability}"), code=None)
    assert ran.code != 0
    assert f"cannot act as the owner of the data (uid {NOBODY}); arm again" in ran.out + ran.err
    assert database.column() == [1, 2, 3]

    world.run("--execute")
    assert database.column() == [3]
