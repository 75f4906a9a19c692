import pytest


class Image:
    """A directory that stands for a host's /, so that no test arms the real one."""

    def __init__(self, world):
        self.world, self.path = world, world / "image"

    def run(self, *arguments, **options):
        return self.world.run(*arguments, "--destdir", self.path, **options)

    def files(self):
        return self.world.files("image") if self.path.exists() else []

    def read(self, relative):
        return (self.path / relative).read_text()

    def values(self, relative, key):
        return [line.partition("=")[2] for line in self.read(relative).splitlines() if line.startswith(key + "=")]


@pytest.fixture
def image(world):
    return Image(world)
