"""Patches that change the world at an exact moment of a real run."""


def between_plan_and_removal(statement):
    return (
        "import os\nfrom sweeper.pipeline.executor import Executor\nrun = Executor.run\n"
        f"def meddle(self):\n    {statement}\n    run(self)\nExecutor.run = meddle\n"
    )


def after_rename_aside(statement):
    """Runs in the worker, which cannot write outside the root."""
    return (
        "import os\nfrom sweeper.stores.files import removal\nrename = removal.rename_new\n"
        "def meddle(directory, old, new):\n    rename(directory, old, new)\n"
        f"    if new.startswith('.sweeper-'):\n        {statement}\nremoval.rename_new = meddle\n"
    )
