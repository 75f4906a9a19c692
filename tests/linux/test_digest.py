import pytest

from sweeper.linux.tree import Tree, digest_of


@pytest.mark.parametrize(
    ("numbers", "stored"),
    [
        ((0, 0, 0, 0), -3226225171056353554),
        ((4, 2, 9114401, 7130000000123456789), -4991931353776605492),
        ((20001, 1099511627776, 1180591620717411303429, 35000000000000000000000), 2408573632072688683),
        ((1, 0, 7, -1), -4906624047423502893),
        ((1, 0, 7, -10000000000000000000), 830448022865007167),
    ],
)
def test_the_digest_is_the_one_in_version_1_journals(numbers, stored):
    entries, size, inodes, mtimes = numbers
    assert digest_of(numbers) == Tree(entries=entries, size=size, inode_sum=inodes, mtime_sum=mtimes).digest == stored
