"""The options. pytest loads this module in every run, so it imports nothing else of ours."""

from argparse import ArgumentTypeError
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("needlr", "coverage of declared workflows")
    group.addoption(
        "--needlr-cov",
        action="store_true",
        help="List the handoffs, delegations, edges, loops and stop conditions that no test took.",
    )
    group.addoption(
        "--needlr-cov-fail-under",
        type=_percentage,
        metavar="N",
        help="As --needlr-cov, and fail if the tests took less than N percent.",
    )
    group.addoption(
        "--needlr-cov-path",
        action="append",
        default=[],
        metavar="PATH",
        help="As --needlr-cov, for this project or package. You can give it several times. "
        "The default is the project of pytest's rootdir.",
    )


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    is_on = option.needlr_cov or option.needlr_cov_path or option.needlr_cov_fail_under is not None
    if is_on and not option.collectonly:
        from .measurement import Measurement

        config.pluginmanager.register(Measurement(config), "needlr-measurement")


def _percentage(text: str) -> Decimal:
    with suppress(InvalidOperation):
        if 0 <= (number := Decimal(text)) <= 100:
            return number
    raise ArgumentTypeError(f"{text!r} is not a number from 0 to 100")
