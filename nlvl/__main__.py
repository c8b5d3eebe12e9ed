"""Runs the command line, as `python -m nlvl`."""

from nlvl.cli.app import main

if __name__ == "__main__":
    main()
