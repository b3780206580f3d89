"""Collects the links that a session's tests take, in this process or in xdist's workers."""

import json
from contextlib import chdir
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pytest

from needlr_core.topology import links
from needlr_core.topology.declarations import ClassRef
from needlr_core.topology.links import Link, LinkKind

from ..project.config import nearest_project

if TYPE_CHECKING:
    from .report import Report

_OUTPUT_KEY = "needlr_links"


class Measurement:
    """The hooks that pytest calls when coverage is on."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._folder = config.invocation_params.dir
        self._paths = [self._folder / path for path in config.option.needlr_cov_path]
        for path in self._paths:
            if not path.exists():
                raise pytest.UsageError(f"--needlr-cov-path: {path} does not exist.")
        self._paths = self._paths or [nearest_project(config.rootpath) or config.rootpath]
        self._required: Decimal | None = config.option.needlr_cov_fail_under
        self._report: Report | None = None
        self._taken: set[Link] = set()
        # A test may run a pytest session of its own.
        self._outer, links.taken = links.taken, self._taken

    def pytest_unconfigure(self) -> None:
        links.taken = self._outer

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Add what a worker took. One that crashed has no output, and its test has failed."""
        output = getattr(node, "workeroutput", {}).get(_OUTPUT_KEY, "[]")
        for kind, source, target, *rest in json.loads(output):
            ends = (end and ClassRef(*end) for end in (source, target))
            self._taken.add(Link._make((LinkKind(kind), *ends, *rest)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_OUTPUT_KEY] = json.dumps(list(self._taken))
            return
        from .report import report_on  # Workers do not need the scanner.

        with chdir(self._folder):  # Files are shown from here, even if a test has moved away.
            self._report = report_on(self._paths, self._taken.copy(), self._required)
        if self._report.fails and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if report := self._report:
            terminalreporter.write_sep("=", "needlr coverage")
            for line in report.lines:
                terminalreporter.write_line(line)
            if report.verdict:
                terminalreporter.write_line(
                    report.verdict, red=report.fails, green=not report.fails, bold=report.fails
                )
