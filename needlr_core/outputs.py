"""`Returns`, which gives an agent a typed output."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin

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
    for each in cls.__mro__:
        for base in vars(each).get("__orig_bases__", ()):
            origin = get_origin(base)
            if isinstance(origin, type) and issubclass(origin, Returns):
                return get_args(base)[0]
    return None
