"""`Returns`, which gives an agent a typed output."""

import sys
from typing import Any, Generic, TypeVar, get_args, get_origin

from ..type_hints import evaluated, with_arguments, without_alias

T_co = TypeVar("T_co", covariant=True)


class Returns(Generic[T_co]):
    """A base class that makes an agent answer with a `T`.

    `T` is any type that pydantic can store, such as a model, a list, an enum or `bool`.
    A reply that does not validate is sent back with its errors, at most twice. Then the run fails.

    Example:
        ```python
        @agent(instructions="Extract the claim.")
        class Intake(Returns[Claim]): ...

        claim = result.output_of(Intake)
        ```
    """

    __slots__ = ()


def declared_output_of(cls: type) -> Any:
    """The `T` of the nearest `Returns[T]` among the class's bases, or None."""
    for ancestor in cls.__mro__:
        for base in vars(ancestor).get("__orig_bases__", ()):
            origin, arguments = get_origin(base), get_args(base)
            if not (isinstance(origin, type) and issubclass(origin, Returns)):
                continue
            names = getattr(sys.modules.get(ancestor.__module__), "__dict__", {})
            if origin is Returns:
                return without_alias(evaluated(arguments[0], names))
            given = dict(zip(vars(origin)["__parameters__"], arguments, strict=False))
            output = with_arguments(declared_output_of(origin), given)
            return None if output is None else without_alias(evaluated(output, names))
    return None
