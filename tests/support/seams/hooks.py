"""How a test replaces or wraps a name."""

import contextlib
import itertools
import pkgutil


class Seam:
    """A function, method or constant, by the dotted name under which its users look it up."""

    def __init__(self, path):
        self.path, self.expression = path, f"seams.Seam({path!r})"

    def __repr__(self):
        """Gives the expression for the seam in a patch."""
        return self.expression

    @property
    def place(self):
        """The owner and the name, as `setattr` takes them. Raises if there is no such name."""
        owner, _, name = self.path.rpartition(".")
        owner = pkgutil.resolve_name(owner)
        getattr(owner, name)
        return owner, name

    @property
    def module(self):
        return self.path.rpartition(".")[0]

    def get(self):
        return getattr(*self.place)

    def set(self, value):
        setattr(*self.place, value)

    def switch_off(self):
        self.set(lambda *_, **__: None)

    def around(self, wrapper):
        """Calls `wrapper(real, ...)` in place of the function."""
        real = self.get()
        self.set(lambda *arguments, **options: wrapper(real, *arguments, **options))

    def before(self, action, call=None):
        """Calls `action` with the function's arguments before each call, or before the one with that number.

        What it returns, such as an open file, lives until the call ends.
        """
        calls = itertools.count(1)

        def wrapper(real, *arguments, **options):
            _kept_open = action(*arguments) if call in (next(calls), None) else None
            return real(*arguments, **options)

        self.around(wrapper)

    def after(self, action, call=None):
        calls = itertools.count(1)

        def wrapper(real, *arguments, **options):
            result = real(*arguments, **options)
            if call in (next(calls), None):
                action(*arguments)
            return result

        self.around(wrapper)

    @contextlib.contextmanager
    def replaced(self, value):
        owner, name = self.place
        real = getattr(owner, name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, real)


class ForEachFile(Seam):
    """A method that takes many files. It is called for one at a time, so that a test can step in between."""

    def around(self, wrapper):
        def one_by_one(real, owner, directory, positions, *arguments, **options):
            unreached = (wrapper(real, owner, directory, [each], *arguments, **options) for each in positions)
            return next((each for each in unreached if each is not None), None)

        super().around(one_by_one)


def of(function):
    """Returns a seam as it is, or makes one of a name in the standard library, such as "os.unlink"."""
    return Seam(function) if isinstance(function, str) else function
