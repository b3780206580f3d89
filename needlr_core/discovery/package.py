"""One of a factory's packages, and how much of it must be imported."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from ..errors import StaleGeneratedCodeWarning
from . import index
from .modules import generated_name, is_discoverable, is_excluded, is_within, walk_package
from .reflection import ClassReflector, declared_members

# Whether a class is sought, given its name and its rows in the index.
Wanted = Callable[[str, index.Rows], bool]


class Package:
    """Imports through the generated index while that can be trusted, else everything."""

    def __init__(self, name: str, exclude: Sequence[str]) -> None:
        self.name = name
        self.exclude = tuple(exclude)
        self._module = import_module(name)
        self._generated = generated_name(name, is_package=hasattr(self._module, "__path__"))
        self._all_modules: list[ModuleType] | None = None
        self._index: index.Index | None = None
        # Kept when the index is dropped, to recognise the old path of a class that has moved.
        self._loaded_index: index.Index = {}
        self._load_index()

    @property
    def is_indexed(self) -> bool:
        return self._index is not None

    def once_held(self, module: str, class_name: str) -> bool:
        """Whether the index, stale or not, lists the class in that module."""
        listed = self._loaded_index.get(module.removeprefix(self.name))
        return is_within(module, self.name) and listed is not None and class_name in listed[1]

    def modules_with(self, wanted: Wanted) -> list[ModuleType]:
        """Import and return at least the modules that hold a wanted class."""
        if self._index is None:
            return self.all_modules()
        modules = []
        for suffix, (load, classes) in self._index.items():
            name = self.name + suffix
            if any(map(wanted, classes, classes.values())) and not is_excluded(name, self.exclude):
                try:
                    load()
                except ImportError:
                    break
                modules.append(import_module(name))
        else:
            return modules
        self._drop_index(f"a class that it lists in {name} has moved or gone")
        return self.all_modules()

    def all_modules(self) -> list[ModuleType]:
        if self._all_modules is None:
            names = dict.fromkeys([self.name, *self._list_modules()])
            self._all_modules = [
                import_module(name) for name in names if is_discoverable(name, self.exclude)
            ]
        return self._all_modules

    def verify(self, reflector: ClassReflector) -> None:
        """Compare the index with the modules that are imported, and drop it if they disagree."""
        if (listed := self._index) is None:
            return
        imported = {
            name: module
            for name, module in sys.modules.copy().items()
            if name.startswith(self.name) and is_within(name, self.name) and module is not None
        }
        names = set(imported)
        if self._all_modules is not None:  # All are imported, so a missing one was deleted.
            names.update(self.name + suffix for suffix in listed)
        for name in sorted(names):
            if not is_discoverable(name, self.exclude):
                continue
            classes = declared_members(imported[name]) if name in imported else []
            actual = {
                cls.__name__: index.rows_of(reflector.reflect(cls), self.name) for cls in classes
            }
            _, expected = listed.get(name.removeprefix(self.name), (None, {}))
            if actual != expected:
                changed = min(key for key, _ in actual.items() ^ expected.items())
                self._drop_index(f"it disagrees with {name}.{changed}")
                return

    def _load_index(self) -> None:
        if self._generated not in sys.modules and find_spec(self._generated) is None:
            return
        try:
            names = vars(import_module(self._generated))
        except (SyntaxError, ImportError) as error:
            self._drop_index(f"it cannot be imported ({error})")
            return
        self.exclude += tuple(names.get("NEEDLR_EXCLUDE", ()))
        version = names.get("NEEDLR_FORMAT")
        if version in range(1, index.FORMAT + 1) and "NEEDLR_INDEX" in names:
            self._index = self._loaded_index = names["NEEDLR_INDEX"]
        else:
            self._drop_index(
                f"it has format {version}, and this release reads up to {index.FORMAT}"
            )

    def _drop_index(self, reason: str) -> None:
        self.all_modules()  # First, so that a bug in a module raises with no false warning.
        warnings.warn(
            f"{self._generated} is stale: {reason}. "
            f"Importing all of {self.name} instead; "
            "run `needlr-gen` to update it.",
            StaleGeneratedCodeWarning,
            stacklevel=2,
        )
        self._index = None

    def _list_modules(self) -> Iterator[str]:
        def fail(folder: str, error: OSError) -> None:
            if not is_excluded(folder, self.exclude):
                raise error

        for folder in getattr(self._module, "__path__", ()):
            if os.path.isdir(folder):
                yield from (name for name, _ in walk_package(self.name, folder, fail))
            else:  # A zip file or a frozen application.
                from pkgutil import walk_packages

                yield from (found.name for found in walk_packages([folder], f"{self.name}."))
