"""Keeps the editor's diagnostics in step with its text and with the disk."""

import asyncio
import gc
from importlib.metadata import version

from lsprotocol import types
from pygls.exceptions import PyglsError
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from . import disk
from .documents import Documents
from .workspace import Workspace

# Edits that arrived during an analysis are read in this time, and then analysed together.
_GATHER_SECONDS = 0.003
_DISK_SECONDS = 1.0


class Session(LanguageServer):
    """One connection to an editor."""

    def __init__(self) -> None:
        # pygls splits lines at form feeds too, so it would put a partial edit in the wrong place.
        sync = types.TextDocumentSyncKind.Full
        super().__init__("needlr-gen", version("needlr-agents"), text_document_sync_kind=sync)
        self.projects = Workspace()
        # By URI: the version of the text, and its diagnostics.
        self._published: dict[str, tuple[int | None, list[types.Diagnostic]]] = {}
        self._waiting: asyncio.TimerHandle | None = None
        self._writing = asyncio.Lock()

    def refresh(self) -> Documents:
        """Analyse what has changed, and publish the diagnostics."""
        documents = Documents(self.workspace)
        uris = [folder.uri for folder in self.workspace.folders.values()] or [
            self.workspace.root_uri
        ]
        folders = [path for uri in uris if uri and (path := to_fs_path(uri))]
        self.projects.update(folders, documents.buffers)
        self._publish(documents)
        return documents

    def refresh_soon(self) -> None:
        if self._waiting is None:
            loop = asyncio.get_running_loop()
            self._waiting = loop.call_later(_GATHER_SECONDS, self._refresh_unasked)

    def follow_disk(self) -> None:
        """Look for changes on disk, now and from now on."""
        asyncio.get_running_loop().call_later(_DISK_SECONDS, self.follow_disk)
        if self.projects.follow_disk():
            self.refresh_soon()

    async def generate(self, path: str) -> None:
        """Write the generated modules that depend on a file that was saved."""
        self.projects.follow_disk()
        self.refresh()
        async with self._writing:
            for project in self.projects.projects_of(path):
                if project.sources.module_at(path):
                    try:
                        project.write_errors = await disk.generate(project.root)
                    except OSError as error:
                        message = f"needlr-gen could not generate in {project.root}: {error}"
                        shown = types.ShowMessageParams(types.MessageType.Error, message)
                        self.window_show_message(shown)
        self.refresh()

    def _refresh_unasked(self) -> None:
        self._waiting = None
        try:
            self.refresh()
        except Exception as error:  # There is no request to fail, so tell the user.
            self.report_server_error(error, PyglsError)
            raise
        gc.collect()

    def _publish(self, documents: Documents) -> None:
        found = self.projects.diagnostics()
        # Each version of an open file gets an answer, even an empty one.
        current = {
            documents.uri(path): list(map(documents.diagnostic, found.get(path, [])))
            for path in (*found, *documents.buffers)
        }
        versions = {documents.uri(path): documents.version(path) for path in documents.buffers}
        for uri in {**self._published, **current}:
            diagnostics = current.get(uri, [])
            state = versions.get(uri), diagnostics
            if state != self._published.get(uri):
                params = types.PublishDiagnosticsParams(uri, diagnostics, versions.get(uri))
                self.text_document_publish_diagnostics(params)
        self._published = {uri: (versions.get(uri), shown) for uri, shown in current.items()}
