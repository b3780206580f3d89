"""Reads a stored result, and prints its trace or what is wrong with the file."""

import os
import shutil
from pathlib import Path

import click

from needlr_core.errors import FormatError

from ..escaping import terminal
from .page import as_page
from .text import as_text
from .timeline import read_timeline

_MAX_WIDTH = 140


def print_trace(file: str, style: str) -> bool:
    """Returns False if the file cannot be shown."""
    try:
        timeline = read_timeline(Path(file))
    except (OSError, FormatError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        click.echo(terminal(f"Cannot trace {file}: {cause}"), err=True)
        return False
    if style == "html":
        click.echo(as_page(timeline, Path(file).name))
        return True
    width = min(shutil.get_terminal_size((100, 24)).columns, _MAX_WIDTH)
    click.echo(as_text(timeline, width), color=False if os.environ.get("NO_COLOR") else None)
    return True
