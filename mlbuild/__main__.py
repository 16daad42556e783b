"""Starts the program. A build with nothing to do is mostly imports, which leave no garbage."""

import gc
import sys


def start() -> int:
    gc.disable()
    from mlbuild.cli.main import main

    gc.freeze()
    gc.enable()
    return main()


if __name__ == "__main__":
    sys.exit(start())
