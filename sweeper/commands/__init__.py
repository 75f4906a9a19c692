"""One module or package for each command, whose function of the same name is its click command.

`sweeper --help` imports them all, so they import the engine only inside their functions.
"""
