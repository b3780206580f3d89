"""The `needlr-gen` process."""

import atexit
import gc


def run() -> None:
    # A run makes a million objects and keeps them, so the collector would only look them over.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    from .cli.commands import main

    main(prog_name="needlr-gen")


if __name__ == "__main__":
    run()
