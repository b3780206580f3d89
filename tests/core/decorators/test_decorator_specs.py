"""A decorator or an argument that has no description would be invisible to the scanner."""

from inspect import getmembers, isfunction, signature

import pytest

import needlr_core
from needlr_core import decorators
from needlr_core.decorators.marks import marks_of
from needlr_core.topology.decorator_specs import DECORATORS, Takes

each_spec = pytest.mark.parametrize("spec", DECORATORS.values(), ids=DECORATORS)


def test_every_decorator_is_described_and_exported():
    defined = {
        name
        for name, function in getmembers(decorators, isfunction)
        if function.__module__.startswith(decorators.__name__)
    }
    assert defined == set(DECORATORS)
    assert defined <= set(needlr_core.__all__)


@each_spec
def test_every_parameter_is_described(spec):
    described = ["cls", *spec.parameters] if spec.may_be_bare else list(spec.parameters)
    assert list(signature(getattr(decorators, spec.name)).parameters) == described


@each_spec
def test_the_statement_takes_every_parameter_that_is_read(spec):
    read = {name for name, takes in spec.parameters.items() if takes is not Takes.RUNTIME_VALUE}
    assert set(signature(spec.statement).parameters) == read


@each_spec
def test_the_mark_keeps_every_argument(spec):
    samples = {Takes.STRING: "a", Takes.TARGET: "A", Takes.INTEGER: 1, Takes.CONDITION: dict}
    required = [samples[takes] for takes in spec.parameters.values() if takes in samples]
    keywords = {"when": bool, "max_rounds": 2} if "when" in spec.parameters else {}
    decorate = getattr(decorators, spec.name)(*required, **keywords)
    (mark,) = marks_of(decorate(type("Marked", (), {})))
    assert (mark.spec, set(mark.arguments)) == (spec, set(spec.parameters))
