"""The `needlr-gen` process."""

import atexit
import gc
import sys


def run() -> None:
    # A run keeps nearly all the objects that it makes, so garbage collection would waste time.
    # But `needlr-gen run` runs the user's code, which may run for long.
    if sys.argv[1:2] != ["run"]:
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    from .cli.commands import main

    main(prog_name="needlr-gen")


if __name__ == "__main__":
    run()
