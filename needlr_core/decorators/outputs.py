"""`Returns`, which gives an agent a typed output."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin

from ..type_hints import with_arguments, without_alias

if TYPE_CHECKING:
    from pydantic import BaseModel

ModelT_co = TypeVar("ModelT_co", bound="BaseModel", covariant=True)


class Returns(Generic[ModelT_co]):
    """A base class that makes an agent answer with a pydantic model.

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
            if origin is Returns:
                return without_alias(arguments[0])
            if isinstance(origin, type) and issubclass(origin, Returns):
                given = dict(zip(vars(origin)["__parameters__"], arguments, strict=False))
                return without_alias(with_arguments(declared_output_of(origin), given))
    return None
