"""The `needlr-gen` process."""

import atexit
import gc


def run() -> None:
    # A run keeps nearly all the objects that it makes, so garbage collection would waste time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    from .cli.commands import main

    main(prog_name="needlr-gen")


if __name__ == "__main__":
    run()
