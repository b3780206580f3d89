"""Finds the attributes that a lambda reads, and says which ones an output has.

A lambda is read as bytecode, because a live one may have no source.
"""

import dis
from collections.abc import Iterator, Sequence
from itertools import pairwise
from types import CodeType

from .declarations import Output

# An object whose class defines one of these may have attributes that the class does not list.
ADDS_ATTRIBUTES = frozenset(
    {"__getattr__", "__getattribute__", "__new__", "__post_init__", "model_post_init"}
)
BUILTIN_OUTPUTS = {
    cls.__name__: Output(cls.__name__, frozenset(dir(cls)))
    for cls in (str, bytes, int, float, bool, list, tuple, set, frozenset, dict)
} | {"None": Output("None", frozenset())}


def either(options: Sequence[Output | None]) -> Output | None:
    """The output of a union, which has the attributes of all its options. None may have any."""
    known = [option for option in options if option]
    if not known or len(known) < len(options):
        return None
    return Output(
        " | ".join(dict.fromkeys(option.name for option in known)),
        frozenset(name for option in known for name in option.attributes),
        any(option.is_model for option in known),
    )


def attributes_read(code: CodeType) -> tuple[str, ...]:
    """Each public `name` in a `parameter.name`, for the first parameter.

    It stops where the parameter is bound again, or may be given to a guard such as `hasattr`.
    """
    if not code.co_argcount:
        return ()
    parameter = code.co_varnames[0]
    found: list[str] = []
    may_be_in_call = False
    for instruction, following in pairwise(_instructions(code, parameter)):
        variables = _variables_of(instruction)
        may_be_in_call |= any(name != parameter for name in variables)
        if parameter not in variables:
            continue
        stored = variables[: instruction.opname.count("STORE")]  # Stores come before loads.
        if parameter in stored:
            break
        if variables[-1] == parameter and following.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            found.append(following.argval)
        elif may_be_in_call:
            break
    return tuple(name for name in dict.fromkeys(found) if not name.startswith("_"))


def _instructions(code: CodeType, parameter: str) -> Iterator[dis.Instruction]:
    """The instructions, with those of each inner lambda or generator that shares the parameter."""
    is_shared = parameter in (*code.co_cellvars, *code.co_freevars)
    for instruction in dis.get_instructions(code):
        inner = instruction.argval
        if isinstance(inner, CodeType) and parameter in inner.co_freevars:
            yield from _instructions(inner, parameter)
        elif is_shared and "FAST" in instruction.opname and inner == parameter:
            continue  # It only passes the variable on to such inner code.
        elif instruction.opname != "EXTENDED_ARG":
            yield instruction


def _variables_of(instruction: dis.Instruction) -> tuple[str, ...]:
    """The variables that it loads or stores. From Python 3.13, one instruction may have two."""
    if not any(kind in instruction.opname for kind in ("FAST", "DEREF", "GLOBAL")):
        return ()
    names = instruction.argval
    return names if isinstance(names, tuple) else (names,)
