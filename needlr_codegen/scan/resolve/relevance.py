"""Tells, without parsing, which files cannot matter. Parsing every file is too slow.

A file can hold or pass on one of our decorators only if it mentions a name that stands for one,
and its imports lead to `needlr_core`. When in doubt, both tests say "yes".
"""

import re
from collections.abc import Collection, Iterable, Mapping

from ...project.cache import FileCache, key_of
from ...project.sources import Source, imported_names
from ..parse.text import fold, searchable

CORE = "needlr_core"

# Beyond this, to read every module again is quicker than to search on.
_MAX_AFFECTED = 100
_STAR_IMPORT = re.compile(rb"import[\s\\]*\*")
_DEF_OR_IMPORT = re.compile(rb"\b(?:def|import)\b")


class Relevance:
    """Searches the text of the files for names and imports."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        aliases: Mapping[str, str],
        cache: FileCache,
        earlier: "Relevance | None" = None,
    ) -> None:
        self._sources = sources
        self._aliases = aliases
        old = earlier._sources if earlier else {}
        self.changed = {name for name, source in sources.items() if old.get(name) != source}
        self._cache = cache
        self._texts: dict[str, bytes] = {
            name: text
            for name, text in (earlier._texts if earlier else {}).items()
            if name not in self.changed and name in sources
        }
        # For each word, whether each module that was searched has it.
        self._has: dict[str, dict[str, bool]] = {}
        self._had = {
            word: {name: has for name, has in modules.items() if name not in self.changed}
            for word, modules in (earlier._has if earlier else {}).items()
        }
        self._imports: dict[str, set[str]] = {}
        if earlier and old.keys() == sources.keys() and earlier._aliases == aliases:
            kept = earlier._imports.keys() - self.changed
            self._imports = {name: earlier._imports[name] for name in kept}
        self._importers: dict[str, dict[str, list[str]]] = {}
        # The modules of each top-level package.
        self._packages: dict[str, list[str]] = {}
        for name in sources:
            self._packages.setdefault(_top(name), []).append(name)
        self._reaches_core = {
            module: True
            for top in self._packages
            for module in self._search_packages({CORE}, [top])
        }
        # Every package, those without `__init__.py` too, with the last names of what it holds.
        self.children: dict[str, set[str]] = {}
        for name in sources:
            package = name
            while "." in package:
                package, _, child = package.rpartition(".")
                self.children.setdefault(package, set()).add(child)
        self._candidates = self._in_packages_near(set(map(_top, self._reaches_core)))

    def canonical(self, module: str) -> str:
        for alias, name in self._aliases.items():
            if module == alias or module.startswith(f"{alias}."):
                return name + module.removeprefix(alias)
        return module

    def mentioning(self, names: Collection[str]) -> set[str]:
        """The modules in which one of the names could be a decorator of ours."""
        found: set[str] = set()
        for name in names:
            word = re.escape(name.encode())
            pattern = re.compile(word + rb"(?!\w)(?<!\w" + word + rb")")
            holders = self._containing(name, self._candidates - found)
            found.update(module for module in holders if pattern.search(self._text(module)))
        return set(filter(self.reaches_core, found))

    def may_bind(self, module: str, name: str) -> bool:
        """Whether the module could have the name, by its own statements or by a star import."""
        text = self._text(module) if module in self._sources else b""
        return name.encode(errors="replace") in text or _STAR_IMPORT.search(text) is not None

    def may_have_function(self, module: str) -> bool:
        """Whether the module could define or import one. A file of prompts does neither."""
        return module in self._sources and _DEF_OR_IMPORT.search(self._text(module)) is not None

    def reaches_core(self, module: str) -> bool:
        if module not in self._reaches_core:
            seen = self._search(module)
            if not self._reaches_core.get(module):  # Then nothing that it imports does either.
                self._reaches_core.update(dict.fromkeys(seen, False))
        return self._reaches_core[module]

    def dependents(self, module: str) -> set[str]:
        """The module, and all those whose imports lead to it."""
        importers = self._importers_near(_top(module))
        found, queue = {module}, [module]
        for reached in queue:
            queue += (new := [name for name in importers.get(reached, ()) if name not in found])
            found.update(new)
        return found

    def unaffected_since(self, earlier: "Relevance", parsed: Iterable[str]) -> set[str]:
        """Those of the parsed modules in which every name surely means what it did.

        To reach a module, a file must spell its last name, or be inside it, or reach such a file.
        """
        if (
            self._sources.keys() != earlier._sources.keys()
            or self._aliases != earlier._aliases
            or self._candidates != earlier._candidates
        ):
            return set()
        rest = self._candidates.union(parsed) - self.changed
        affected = list(self.changed)
        for module in affected:
            if len(affected) > _MAX_AFFECTED:
                return set()
            reaching = set(self._containing(fold(module.rpartition(".")[2]), rest))
            if module in self.children:
                reaching.update(name for name in rest if name.startswith(f"{module}."))
            rest -= reaching
            affected += reaching
        return rest.intersection(parsed)

    def _importers_near(self, top: str) -> dict[str, list[str]]:
        """Who imports each module. Packages that cannot lead to `top` are left out, for speed."""
        if top not in self._importers:
            importers = self._importers[top] = {}
            for name in self._in_packages_near({top}):
                for imported in self._imports_of(name):
                    importers.setdefault(imported, []).append(name)
        return self._importers[top]

    def _search(self, module: str) -> set[str]:
        seen, queue = {module}, [module]
        for reached in queue:
            known = self._reaches_core.get(reached)
            if known:
                self._reaches_core[module] = True
                break
            if known is None:
                queue += (new := self._imports_of(reached) - seen)
                seen |= new
        return seen

    def _in_packages_near(self, near: set[str]) -> set[str]:
        """The modules of these top-level packages, and of those that name one, even indirectly."""
        far = set(self._packages)
        while near:
            far -= near
            near |= {_top(alias) for alias, name in self._aliases.items() if _top(name) in near}
            near = set(map(_top, self._search_packages(near, far)))
        return {module for top in self._packages.keys() - far for module in self._packages[top]}

    def _search_packages(self, words: Collection[str], tops: Iterable[str]) -> list[str]:
        """The modules of these top-level packages that contain one of the words.

        The answer is cached by their content, so that an edit elsewhere does not repeat the search.
        """
        modules = [module for top in sorted(tops) for module in self._packages[top]]
        contents = [f"{module}:{self._sources[module].digest}" for module in modules]
        found: list[str] = self._cache.get(
            key_of("search", sorted(words), contents),
            lambda: [module for word in words for module in self._containing(word, modules)],
        )
        return found

    def _text(self, module: str) -> bytes:
        if module not in self._texts:
            self._texts[module] = searchable(self._sources[module].data)
        return self._texts[module]

    def _containing(self, word: str, modules: Iterable[str]) -> list[str]:
        needle = word.encode(errors="replace")
        has = self._has.setdefault(word, self._had.get(word, {}))
        return [
            module
            for module in modules
            if (
                has[module]
                if module in has
                else has.setdefault(module, needle in self._text(module))
            )
        ]

    def _imports_of(self, module: str) -> set[str]:
        if module not in self._imports:
            found: set[str] = set()
            if module in self._sources:
                text = self._text(module).decode(errors="replace")
                queue = list(map(self.canonical, imported_names(self._sources[module], text)))
                for name in queue:
                    if name not in found:
                        found.add(name)
                        # A package gives access to whichever of its modules the file names.
                        children = self.children.get(name, ())
                        queue += [f"{name}.{child}" for child in children if child in text]
            self._imports[module] = found & self._sources.keys()
        return self._imports[module]


def _top(module: str) -> str:
    return module.partition(".")[0]
