"""Real filesystems for a test, unmounted when it ends."""

import subprocess

from sweeper.linux.mounts import mount_points
from tests.support.needs import require, tool


class Mounts:
    def __init__(self, world):
        self._world = world
        self._mounted = []

    def tmpfs(self, relative, options="size=8m"):
        return self._mount(relative, "-t", "tmpfs", "-o", options + ",mode=755", "tmpfs")

    def ext4(self, relative, size="16M", mkfs=(), options="loop"):
        image = self._world / f"image-{len(self._mounted)}"
        subprocess.run([tool("mkfs.ext4"), "-q", "-F", "-m", "0", *mkfs, image, size], check=True, capture_output=True)
        self._world.volatile.add(str(image))
        return self._mount(relative, "-o", options, image)

    def btrfs(self, relative, size=256 << 20):
        image = self._world / f"image-{len(self._mounted)}"
        with open(image, "wb") as file:
            file.truncate(size)
        subprocess.run([tool("mkfs.btrfs"), "-q", image], check=True, capture_output=True)
        self._world.volatile.add(str(image))
        return self._mount(relative, "-o", "loop", image)

    def overlay(self, lower, relative):
        """The upper layer is a filesystem of its own, so files and directories report different devices."""
        top = self.tmpfs(f"layers-{len(self._mounted)}")
        for name in ("upper", "work"):
            (top / name).mkdir()
        options = f"lowerdir={lower},upperdir={top}/upper,workdir={top}/work,redirect_dir=off,xino=off"
        return self._mount(relative, "-t", "overlay", "-o", options, "overlay")

    def bind(self, source, relative):
        return self._mount(relative, "--bind", source)

    def close(self):
        # From the mount table, since a test may have renamed a directory that holds one.
        for path in reversed(mount_points()):
            if path.startswith(f"{self._world.path}/"):
                subprocess.run(["umount", "--lazy", path], check=False, capture_output=True)

    def _mount(self, relative, *arguments):
        path = self._world / relative
        if not path.exists():
            path.mkdir(parents=True)
        done = subprocess.run([tool("mount"), *arguments, path], capture_output=True, text=True, check=False)
        # A kernel can lack the filesystem, and a container the loop devices.
        require(done.returncode == 0, f"needs a mount that this machine refuses: {done.stderr.strip()}")
        self._mounted.append(path)
        return path
