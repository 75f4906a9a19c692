"""The trees and disks that are measured. All of it is temporary."""

import contextlib
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

DAY = 86400
MAX_AGE_DAYS = 30


def long_ago():
    return time.time() - 2 * MAX_AGE_DAYS * DAY


@dataclass(frozen=True)
class Shape:
    directories: int
    files: int
    """In each directory."""
    due: str = "files"
    """Every other one of the `files` or of the `trees`, the first two `releases`, or `none`."""
    content: bytes = b""
    fan_out: int = 0
    """If set, the directories lie this many to a parent, as in a hashed cache."""

    @property
    def total(self):
        return self.directories * self.files

    @property
    def has_trees(self):
        return self.due in ("trees", "releases")

    def with_due(self, due):
        return replace(self, due=due)

    def is_expired(self, directory, file):
        if self.due == "releases":
            return directory < 2
        return self.due != "none" and (directory if self.due == "trees" else file) % 2 == 1

    def directory(self, number):
        return f"{number // self.fan_out:02x}/{number % self.fan_out:02x}" if self.fan_out else f"dir-{number:04}"

    def name(self, file):
        inner = f"part-{file // 100:02}/" if self.has_trees and self.files > 100 else ""
        return f"{inner}file-{file:07}.log"

    def paths(self, directory, expired):
        """Those of one directory's files that are expired, or those that are not."""
        prefix = self.directory(directory)
        return [f"{prefix}/{self.name(n)}" for n in range(self.files) if self.is_expired(directory, n) == expired]

    def survivors(self):
        return {path for directory in range(self.directories) for path in self.paths(directory, expired=False)}


def build(root, shape, only_expired=False):
    """With `only_expired`, puts back what a tool has deleted, and fails if it has left any."""
    _in_each_directory(partial(_build_directory, root, shape, only_expired), shape)


def backdate(root, shape):
    """Makes files due in a tree that was built with none, and touches their directories."""
    _in_each_directory(partial(_backdate_directory, root, shape), shape)


def _in_each_directory(job, shape):
    with ProcessPoolExecutor() as pool:
        list(pool.map(job, range(shape.directories), chunksize=shape.directories // 64 + 1))
    os.sync()


def _build_directory(root, shape, only_expired, directory):
    if not only_expired:
        age = (MAX_AGE_DAYS - 1) * DAY * (1 - directory / shape.directories)
        make_files(root, shape.paths(directory, expired=False), time.time() - age, shape.content)
    made = make_files(root, shape.paths(directory, expired=True), old := long_ago(), shape.content)
    if shape.has_trees and made:
        for path in {*made, shape.directory(directory)}:
            os.utime(f"{root}/{path}", (old, old))


def _backdate_directory(root, shape, directory):
    for path in shape.paths(directory, expired=True):
        os.utime(f"{root}/{path}", (long_ago(),) * 2)
    os.utime(f"{root}/{shape.directory(directory)}")


def make_files(root, paths, mtime, content=b""):
    """Makes new files, each a millisecond older than the last. Returns their directories."""
    made = []
    for parent, group in groupby(paths, lambda path: path.rpartition("/")[0]):
        with contextlib.suppress(FileExistsError):
            os.makedirs(f"{root}/{parent}")
        made.append(parent)
        directory = os.open(f"{root}/{parent}", os.O_PATH)
        for path in group:
            descriptor = os.open(path.rpartition("/")[2], os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=directory)
            if content:
                os.write(descriptor, content)
            os.utime(descriptor, (mtime := mtime - 0.001, mtime))
            os.close(descriptor)
        os.close(directory)
    return made


def shuffled_name(age, count):
    """Has no number, or sweeper would keep the files that look newest by their names."""
    return f"file-{age * 7919 % count:07}".translate(str.maketrans("0123456789", "ghijklmnop"))


def build_shuffled(root, count):
    """Makes files of one block each, a minute apart in age."""
    os.makedirs(root, exist_ok=True)
    now = time.time()
    for age in range(count):
        with open(path := f"{root}/{shuffled_name(age, count)}", "wb") as file:
            file.write(bytes(4096))
        os.utime(path, (now - 60 * age,) * 2)
    os.sync()


def files_in(root):
    """Also warms the cache, as it reads every inode."""
    found = subprocess.run(
        ["find", root, "-type", "f", "-size", "-99", "-printf", "%P\n"], capture_output=True, check=True
    )
    return set(found.stdout.decode().splitlines())


@contextlib.contextmanager
def loop_disk(directory, shape):
    """A journalled ext4 on a loop device. Yields its mount point."""
    image, mount = f"{directory}/disk.img", f"{directory}/disk"
    size = f"{(shape.total * (len(shape.content) + 1024) + shape.directories * 4096) // 512 + 262144}k"
    options = "lazy_itable_init=0,lazy_journal_init=0"
    subprocess.run(
        ["mkfs.ext4", "-q", "-b4096", "-N", str(2 * shape.total), "-E", options, image, size],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    os.mkdir(mount)
    subprocess.run(["mount", "-o", "loop", image, mount], check=True)
    try:
        yield mount
    finally:
        subprocess.run(["umount", mount], check=True)
        os.rmdir(mount)
        os.unlink(image)


def remount(mount, option):
    subprocess.run(["mount", "-o", f"remount,{option}", mount], check=True)


def forget_cache(directory):
    """Makes the next reads of a `loop_disk` come from the disk, and leaves the rest of the host's cache alone."""
    image, mount = f"{directory}/disk.img", f"{directory}/disk"
    subprocess.run(["umount", mount], check=True)
    forget_file(image)
    subprocess.run(["mount", "-o", "loop", image, mount], check=True)


def forget_file(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
