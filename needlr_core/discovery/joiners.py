"""Tells from their text which modules may join a workflow. It imports none of them.

A generated index can be stale, and to import every module is slow. When in doubt, this says "yes".
"""

import pkgutil
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name

from ..topology import decorator_specs as specs
from ..topology.kinds import Kind

_KINDS = {
    specs.GROUP_CHAT_MEMBER.name: Kind.GROUP_CHAT,
    specs.GROUP_CHAT_MODERATOR.name: Kind.GROUP_CHAT,
    specs.SEQUENCE_MEMBER.name: Kind.SEQUENTIAL,
    specs.GRAPH_NODE.name: Kind.GRAPH,
    specs.LOOPS_TO.name: Kind.GRAPH,
}
_UNRELATED = {*sys.stdlib_module_names, "agent_framework", "needlr_core"}

# These patterns start with plain text, which makes a search fast.
_CALLS = {
    name: re.compile(rf"""{name}\s*\(\s*(?:(?:\w+_name\s*=\s*)?(["'])([^"'\\]*)\1\s*[,)])?""")
    for name in _KINDS
}
_DECORATOR = re.compile(r"@(?<![^\n\f]@)[ \t(]*([\w.]+)")
_FROM_IMPORT = re.compile(r"from\s+([\w.]+)\s+import\b\s*(\([^)]*|[^\n;]*)")
_IMPORTED = re.compile(r"([\w.*]+)(?:\s+as\s+(\w+))?")
_IMPORT = re.compile(r"\n[ \t]*import\s+([^\n;]*)")
_DOTTED = re.compile(r"[^\W\d][\w.]*")

# A kind of workflow, and its name. The name is None if the text does not show it.
_Joined = tuple[Kind, str | None]


class Joiners:
    """Reads each module once, and follows a decorator's name through aliases and re-exports."""

    def __init__(self) -> None:
        self._joined = cache(self._read_joined)
        self._origins = cache(self._find_origins)
        self._imports = cache(self._read_imports)
        self._spec = cache(self._find_spec)

    def may_join(self, module: str, path: str | None, kind: Kind, name: str) -> bool:
        """Whether the module may join that workflow. A known `path` saves a search for it."""
        return not self._joined(module, path).isdisjoint([(kind, name), (kind, None)])

    def _read_joined(self, module: str, path: str | None) -> set[_Joined]:
        if (text := self._text(module, path)) is None:
            return {(kind, None) for kind in Kind}
        joined: set[_Joined] = {
            # A name that is not valid UTF-8 was not read rightly.
            (kind, None if "\ufffd" in (call[2] or "") else call[2])
            for decorator, kind in _KINDS.items()
            if decorator in text
            for call in _CALLS[decorator].finditer(text)
        }
        for name in set(_DECORATOR.findall(text) if "@" in text else ()):
            if name.rpartition(".")[2] not in specs.DECORATORS:
                joined.update((kind, None) for kind in self._kinds_behind(f"{module}.{name}"))
        return joined

    def _kinds_behind(self, path: str) -> Iterator[Kind]:
        """The kind of each decorator of ours that the dotted name may stand for, or use."""
        paths, seen = [path], {path}
        for reached in paths:  # The loop appends to the list.
            if kind := _KINDS.get(reached.rpartition(".")[2]):
                yield kind
            elif reached.partition(".")[0] not in _UNRELATED:
                paths += self._origins(reached) - seen
                seen |= self._origins(reached)

    def _find_origins(self, path: str) -> set[str]:
        """The dotted names that this one is imported from, or is made of."""
        module, *names = path.split(".")
        while len(names) > 1 and self._spec(f"{module}.{names[0]}"):
            module += f".{names.pop(0)}"
        if not names:
            return set()
        name, *attributes = names
        imports = self._imports(module)
        used = set() if name in imports else set(self._names_in(module, name))
        starred = [origin.removesuffix("*") + name for origin in imports.get("*", ())]
        return {f"{module}.{other}" for other in used} | {
            ".".join([origin, *attributes])
            for origin in imports.get(name, starred)
            # Only real modules are followed, so that a circle of imports cannot grow a name.
            if "." not in origin or self._spec(origin.rpartition(".")[0])
        }

    def _names_in(self, module: str, name: str) -> Iterator[str]:
        """The dotted names in the statements that define a name of the module."""
        text = self._text(module) or ""
        starts = [rf"[ \t]*{name}[ \t]*(?::[^=\n]*)?="]
        if "needlr_core" in text or any(decorator in text for decorator in _KINDS):
            starts.append(rf"(?:def|class)\s+{name}\b")
        for body in re.findall(rf"\n(?:{'|'.join(starts)})((?:.|\n(?![\w@]))*)", text):
            yield from _DOTTED.findall(body)

    def _read_imports(self, module: str) -> dict[str, list[str]]:
        """Each name that the module imports, with the dotted names that it comes from."""
        spec = self._spec(module)
        text = re.sub("#.*", " ", self._text(module) or "").replace("\\\n", " ")
        imports: dict[str, list[str]] = {}
        for source, names in _FROM_IMPORT.findall(text):
            with suppress(ImportError):  # It climbs out of the top package.
                origin = resolve_name(source, spec.parent if spec else None)
                for name, alias in _IMPORTED.findall(names):
                    imports.setdefault(alias or name, []).append(f"{origin}.{name}")
        for names in _IMPORT.findall(text):
            for name, alias in _IMPORTED.findall(names):
                top = name.partition(".")[0]
                imports.setdefault(alias or top, []).append(name if alias else top)
        return imports

    def _text(self, module: str, path: str | None = None) -> str | None:
        """The module's source, with a line feed before each line. None if it cannot be read."""
        read: Callable[[str], bytes] | None = _read_file
        if path is None and (spec := self._spec(module)):
            path, read = spec.origin, getattr(spec.loader, "get_data", None)
        if not (read and path and path.endswith(".py")):
            return None
        try:
            text = "\n" + read(path).removeprefix(BOM_UTF8).decode(errors="replace")
        except OSError:
            return None
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def _find_spec(self, module: str) -> ModuleSpec | None:
        """The module's spec. Unlike `find_spec`, this does not import the packages above it."""
        parent, _, name = module.rpartition(".")
        if not parent or module in sys.modules:
            with suppress(ImportError, ValueError):
                return find_spec(module)
            return None
        package = self._spec(parent) if name else None
        for folder in (package and package.submodule_search_locations) or ():
            if (finder := pkgutil.get_importer(folder)) and (spec := finder.find_spec(module)):
                return spec
        return None


def _read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
