"""A quick `dataclasses.replace`, for the records that every turn changes."""

from typing import TYPE_CHECKING

__all__ = ["copy_with"]

if TYPE_CHECKING:  # So that mypy checks the names and types of the fields.
    from dataclasses import replace as copy_with
else:

    def copy_with(record, /, **changes):
        """Several times faster than `replace`, because it runs no `__init__` and no check."""
        changed = object.__new__(type(record))
        changed.__dict__.update(record.__dict__, **changes)
        return changed
