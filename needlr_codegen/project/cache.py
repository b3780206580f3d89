"""`.needlr_cache/`: JSON keyed by content. A damaged or outdated entry is ignored."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from needlr_core.atomic import replace_files

FOLDER = ".needlr_cache"

# The folders of this tool that have no part in what is cached. Reading them would slow each run.
_UNRELATED = {
    *("cli", "conversations", "fix", "init", "run", "server", "trace"),
    *("flow", "runtime", "store", "temporal", "testing", "__pycache__"),
}


class Cache:
    """Named entries, one file each. With no project folder, it stores nothing."""

    def __init__(self, project_folder: Path | None) -> None:
        # Build tools skip a folder named `__pycache__`, even those that ignore our `.gitignore`.
        self._folder = project_folder and project_folder / FOLDER / "__pycache__"

    def load(self, name: str, key: str) -> Any:
        """What was stored under this key by this version of the program, or None."""
        if self._folder is None:
            return None
        try:
            checksum, _, body = (self._folder / name).read_bytes().partition(b"\n")
        except OSError:
            return None
        return json.loads(body) if checksum == _checksum(key, body) else None

    def store(self, name: str, key: str, value: object) -> None:
        if self._folder is None or os.path.islink(self._folder / name):
            return
        body = _to_json(value).encode()
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(ignore := self._folder.with_name(".gitignore")):
                replace_files({ignore: b"*\n"})
            replace_files({self._folder / name: _checksum(key, body) + b"\n" + body})


class FileCache:
    """Partial results, each keyed by what it was made from. Only the latest run's are kept.

    Each is kept as JSON text of its own, so a run decodes and encodes only what it must.
    """

    def __init__(self, store: Cache) -> None:
        self._store = store
        self._used: dict[str, str] = {}
        self._decoded: dict[str, Any] = {}
        self._expected: dict[str, Callable[[], Any]] = {}

    @cached_property
    def _stored(self) -> dict[str, str]:
        return self._store.load("files", "") or {}

    def __contains__(self, key: str) -> bool:
        return key in self._stored or key in self._used or key in self._expected

    def expect(self, key: str, wait: Callable[[], Any]) -> None:
        """Note that work on this result has begun. `get` will call `wait` for it."""
        self._expected[key] = wait

    def get(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self._decoded:
            if key in self._stored:
                self._used[key] = self._stored[key]
                self._decoded[key] = json.loads(self._used[key])
            else:
                self._decoded[key] = self._expected.pop(key, compute)()
                self._used[key] = _to_json(self._decoded[key])
        return self._decoded[key]

    def save(self) -> None:
        if self._used.keys() != self._stored.keys():
            self._store.store("files", "", self._used)


def file_key(digest: str, *, positions: bool = False) -> str:
    """The key in a `FileCache` of a file's summary, or of the positions of its syntax."""
    return f"{'positions' if positions else 'summary'}:{digest}"


def key_of(kind: str, *inputs: object) -> str:
    """The key of a result that depends only on these inputs. Their `repr` must show all of them."""
    return f"{kind}:{hashlib.sha256(ascii(inputs).encode()).hexdigest()}"


def _to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(_program_digest() + key.encode() + body).hexdigest().encode()


@cache
def _program_digest() -> bytes:
    """A hash that changes when Python, libcst or the code that scans and generates changes."""
    digest = hashlib.sha256(sys.version.encode())
    for path in _program_files():
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.digest()


def _program_files() -> Iterator[str]:
    for package in (*_folder_of("needlr_codegen"), *_folder_of("needlr_core")):
        for folder, subfolders, names in os.walk(package):
            subfolders[:] = sorted(set(subfolders) - _UNRELATED)
            yield from (os.path.join(folder, name) for name in sorted(names))
    yield from (os.path.join(folder, "_version.py") for folder in _folder_of("libcst"))


def _folder_of(package: str) -> Iterator[str]:
    if (spec := find_spec(package)) and spec.origin:
        yield os.path.dirname(spec.origin)
