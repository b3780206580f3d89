"""Mends the mistakes whose fix is certain, for `needlr-gen fix` and for editors."""

from .edits import Edit, Fix
from .fixes import fixes_of
from .trial import sound_fixes

__all__ = ["Edit", "Fix", "fixes_of", "sound_fixes"]
