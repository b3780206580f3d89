"""A timeline as one HTML page, with no scripts and no need of a network."""

import math
import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..escaping import terminal
from . import words
from .axis import Axis
from .timeline import Timeline

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MAX_TICKS = 6


def as_page(timeline: Timeline, title: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=words.duration,
        number="{:,}".format,
        percent=lambda share: f"{share * 100:.3f}%",
    )
    page = environment.get_template("page.html.j2").render(
        title=title,
        timeline=timeline,
        result=timeline.result,
        ticks=_ticks(timeline.axis),
        words=words,
    )
    # Plain ASCII is safe in a terminal, and stays right when a shell redirects it.
    page = _CONTROL_CHARACTERS.sub(lambda found: terminal(found[0]), page)
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _ticks(axis: Axis) -> list[tuple[float, str]]:
    """Round times along the axis, with their positions."""
    if axis.seconds <= 0:
        return []
    least = axis.seconds / _MAX_TICKS
    unit = 3600 if least > 1200 else 60 if least > 20 else 1
    power = unit * 10 ** math.floor(math.log10(least / unit))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    times = (step * number for number in range(math.ceil(axis.seconds / step)))
    return [(axis.position_after(time), words.duration(time) if time else "0") for time in times]
