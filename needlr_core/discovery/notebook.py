"""Finds a member that a notebook has defined again, while its old definition is still in use."""

import inspect
import sys
from collections.abc import Iterable, Iterator

from ..decorators.marks import marks_of
from ..decorators.wiring import Member, is_member
from ..topology import rules
from ..topology.diagnostics import Diagnostic, diagnose


def in_notebook() -> bool:
    """Whether `__main__` is a notebook or a prompt, where the same code is run again and again."""
    names = getattr(sys.modules.get("__main__"), "__dict__", {})
    return "__file__" not in names or "get_ipython" in names


def is_replaced(member: Member) -> bool:
    """Whether its name in the notebook now means a newer definition."""
    if member.__module__ != "__main__" or member.__qualname__ != member.__name__:
        return False
    newest = getattr(sys.modules.get("__main__"), member.__name__, member)
    return (
        in_notebook()
        and newest is not member
        and is_member(newest)
        and bool(marks_of(newest))
        and (newest.__module__, newest.__qualname__) == ("__main__", member.__name__)
        and inspect.unwrap(newest) is not inspect.unwrap(member)
    )


def outdated_uses(
    references: Iterable[tuple[Member, Member]], given: Iterable[Member]
) -> Iterator[Diagnostic]:
    """An error for each old definition that a newer one refers to, or that a factory was given.

    Old definitions that refer to each other are left alone: a loop may have made them on purpose.
    """
    for user, member in references:
        if is_replaced(member) and not is_replaced(user):
            found = diagnose(rules.DEFINED_AGAIN, None, name=member.__name__, user=user.__name__)
            yield found._replace(hint=f"run the cell of {user.__name__} again")
    for member in filter(is_replaced, given):
        found = diagnose(rules.DEFINED_AGAIN, None, name=member.__name__, user="the factory")
        yield found._replace(hint="make the factory again")
