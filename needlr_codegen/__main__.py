"""The `needlr-gen` process."""

import atexit
import gc
import sys


def run() -> None:
    # A run keeps nearly all the objects that it makes, so garbage collection would waste time.
    # But these commands import the user's code, and may run for long.
    if sys.argv[1:2] not in (["run"], ["conversations"]):
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    from .cli.commands import main

    main(prog_name="needlr-gen")


if __name__ == "__main__":
    run()
