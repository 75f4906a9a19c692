"""Patches: Python that runs before a command, in its process. They reach sweeper's private names only as `seams`.

A patch fails when it sets a name that does not exist. After a rename it would otherwise do nothing.
Only modules and classes are checked: a patch may give its own objects any attribute.
"""

import ast
import contextlib
import re
import sys
import textwrap
import types
from pathlib import Path

from tests.support import seams

# Ends the process, since sweeper would catch an exception that a patch raises in the middle of a run.
_PRELUDE = """
def _having(owner, name):
    import os, traceback, types
    try:
        if isinstance(owner, (type, types.ModuleType)):
            getattr(owner, name)
    except AttributeError as error:
        os.write(2, f"{traceback.format_exc()}the patch sets an unknown name: {error}\\n".encode())
        os._exit(99)
    return owner
def setattr(owner, name, value, real=setattr):
    real(_having(owner, name), name, value)
"""
_SEAMS_SOURCE = "".join(
    re.sub(r"(?m)^from tests\S+ import (\([^)]*\)|.*)", "", Path(module.__file__).read_text())
    for module in (seams.hooks, seams.names, seams.forging)
)
LOAD_SEAMS = f"""
import os, sys
if not (seams := sys.modules.get("seams")):
    seams = sys.modules["seams"] = type(sys)("seams")
    exec({_SEAMS_SOURCE!r}, vars(seams))
"""
NEEDING_NOTHING = "seams.restoring_what_is_needed.around(lambda real, _, trash: real([], trash))"
RESTORING_ALONE = f"{NEEDING_NOTHING}; seams.restore_gap_check.switch_off()"
"""Leaves the rest of a set or chain in the trash, as an earlier release did, and as a kill or a name in use can."""


def setting(seam, value):
    return f"{seam!r}.set({value!r})\n"


def switching_off(*off):
    return "".join(f"{seam!r}.switch_off()\n" for seam in off)


def without_guard(name):
    """A patch that silences an item guard for all its callers. `name` is its word in the log."""
    return f"seams.item_guards.get()[{name!r}].__code__ = (lambda *_: None).__code__\n"


def before(seam, statement, call=None):
    """A patch that runs a line before each call, or before the one with that number. The line sees `arguments`."""
    return _hook(seam, "before", statement, call)


def after(seam, statement, call=None):
    return _hook(seam, "after", statement, call)


def _hook(seam, when, statement, call):
    return f"def hook(*arguments):\n    {statement}\n    return locals()\n{seams.of(seam)!r}.{when}(hook, {call})\n"


def checked_source(patch):
    """Returns the patch's source with a check before each assignment to an attribute, and in `setattr`."""
    return f"{_PRELUDE}{LOAD_SEAMS if 'seams.' in patch else 'import os'}\n{_with_checks(textwrap.dedent(patch))}\n"


def _with_checks(source):
    tree = ast.parse(source)
    for node in list(ast.walk(tree)):
        match node:
            case ast.Attribute(ctx=ast.Store()):
                node.value = ast.Call(ast.Name("_having", ast.Load()), [node.value, ast.Constant(node.attr)], [])
            case ast.Call(func=ast.Name("exec"), args=[ast.Constant(str()) as code, *_]):
                code.value = _with_checks(code.value)
    return ast.unparse(tree)


@contextlib.contextmanager
def no_new_names():
    """For patches that are functions: fails if the block adds a name to one of sweeper's loaded modules or classes."""
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "sweeper"]
    classes = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]
    before = [(owner, set(vars(owner))) for owner in (*modules, *classes)]
    yield
    for owner, names in before:
        for name in vars(owner).keys() - names:
            inherited = any(hasattr(base, name) for base in getattr(owner, "__bases__", ()))
            imported = isinstance(vars(owner)[name], types.ModuleType)
            assert inherited or imported, f"the patch sets an unknown name: {owner.__name__}.{name}"
