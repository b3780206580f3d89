"""What the command line asks to run, and how."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from needlr_core.topology.topology import Topology

from ..project.store import Address


class Code(NamedTuple):
    """The workflows that the scanner found, and what it takes to import them."""

    topologies: Sequence[Topology]
    # The folders to import from.
    roots: Sequence[Path]
    # These two are for a factory that the command builds itself.
    packages: Sequence[str]
    exclude: Sequence[str]
    # As `module:name`.
    factory: str | None


class Options(NamedTuple):
    message: str | None
    request_data: Mapping[str, str]
    # The arguments of `Limits`, as they were typed.
    limits: Mapping[str, str]
    as_json: bool
    conversation: Address | None
    save: Path | None
    resume: Path | None
    record: Path | None
    replay: Path | None

    @property
    def result_files(self) -> list[Path]:
        """Where the result is written. A resumed file that stayed as it was could run again."""
        return [path for path in dict.fromkeys([self.save, self.resume]) if path]
