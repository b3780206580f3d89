"""`needlr-gen server` on the generator's project, from an edit to its diagnostics."""

import asyncio
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from time import perf_counter

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from .generator import BIN, MODULE, PARSE, ROUNDS, run, write_project
from .measure import medians, report

EDITS = 1000


class Editor:
    def __init__(self, root):
        self.root = root
        self.uri = (root / "shop/team_0.py").as_uri()
        self.versions = count(1)
        self.published = asyncio.Queue()
        self.client = LanguageClient("benchmark", "1")

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def receive(params):
            self.published.put_nowait(params)

    async def start(self):
        await self.client.start_io(str(BIN / "needlr-gen"), "server", cwd=self.root)
        await self.client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        self.client.initialized(types.InitializedParams())
        document = types.TextDocumentItem(self.uri, "python", 0, MODULE.format(n=0))
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(document))
        await self.published.get()

    async def edit(self, ending='"'):
        """Each edit misspells a target in a new way, so no cache has seen its text."""
        version = next(self.versions)
        text = MODULE.format(n=0).replace('"Billing0"', f'"Biling{version}{ending}')
        start = perf_counter()
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version, self.uri),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
        )
        published = await self.published.get()
        seconds = perf_counter() - start
        assert published.version == version
        assert any(each.severity == 1 for each in published.diagnostics)
        return seconds

    def memory(self):
        """The bytes that the server and its parser process hold."""
        pid = str(self.client._server.pid)
        rows = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
        return sum(
            int(row[2]) * 1024 for row in map(str.split, rows.splitlines()) if pid in row[:2]
        )

    async def stop(self):
        await self.client.shutdown_async(None)
        self.client.exit(None)
        await self.client.stop()


def main():
    with tempfile.TemporaryDirectory() as temporary, asyncio.Runner() as runner:
        root = write_project(Path(temporary).resolve(), 200)
        editor = Editor(root)
        runner.run(editor.start())

        def edit(ending):
            runner.run(asyncio.sleep(0.2))  # The time between two keys.
            return runner.run(editor.edit(ending))

        sides = {
            "parse": lambda: run([sys.executable, "-c", PARSE], root)[0],
            "an edit": lambda: edit('"'),
            "a half-typed line": lambda: edit(""),
        }
        time = medians(sides, ROUNDS)
        for what in ("an edit", "a half-typed line"):
            report(f"From {what} to diagnostics", time[what], "read all, parse 200", time["parse"])

        before = editor.memory()
        for _ in range(EDITS):
            runner.run(editor.edit())
        work = f"The server's memory after {EDITS:,} edits"
        report(work, editor.memory(), "before them", before, lambda size: f"{size / 1e6:.0f} MB")
        runner.run(editor.stop())
