"""The command line. Each command has a file of its name, whose function of that name parses, calls and prints.

A command's docstring is its help. Heavy imports are made inside the functions that need them, and after the cheap
checks, so that `--help`, `check`, `score` and a mistyped argument do not wait for torch.
"""
