"""An editor, as the language server sees one. In a text, `|` marks the cursor."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager
from itertools import count

from lsprotocol import types
from pytest_lsp import ClientServerConfig

from tests.support.projects import PRELUDE


def _units(text):
    return len(text.encode("utf-16-le")) // 2


def _lines(text):
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n|\Z)", text)


class Editor:
    def __init__(self, client, project):
        self.client, self.project = client, project
        self.texts = {}
        self._versions = count(1)

    def uri(self, name):
        return (self.project.root / name).as_uri()

    def type(self, source, name="shop/agents.py"):
        """Open or change a file, with our names imported, and return the cursor's place."""
        before, _, after = (PRELUDE + source).partition("|")
        text, uri, version = before + after, self.uri(name), next(self._versions)
        if name in self.texts:
            document = types.VersionedTextDocumentIdentifier(version, uri)
            changes = [types.TextDocumentContentChangeWholeDocument(text)]
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(document, changes)
            )
        else:
            document = types.TextDocumentItem(uri, "python", version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(document))
        self.texts[name] = text
        position = types.Position(before.count("\n"), _units(before.rpartition("\n")[2]))
        return {"text_document": types.TextDocumentIdentifier(uri), "position": position}

    def save(self, name="shop/agents.py"):
        self.project.write({name: self.texts[name].encode()})
        document = types.TextDocumentIdentifier(self.uri(name))
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(document))

    def close(self, name="shop/agents.py"):
        del self.texts[name]
        document = types.TextDocumentIdentifier(self.uri(name))
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(document))

    def text(self, name):
        return self.texts[name] if name in self.texts else self.project.read(name)

    def span(self, name, where):
        """The offsets of a range, whose columns count UTF-16 units."""
        lines = _lines(self.text(name))

        def offset(position):
            start = lines[position.line].encode("utf-16-le")[: 2 * position.character]
            return len("".join(lines[: position.line]) + start.decode("utf-16-le"))

        return slice(offset(where.start), offset(where.end))

    def text_in(self, name, where):
        return self.text(name)[self.span(name, where)]

    def edited(self, name, edits):
        text = self.text(name)
        for edit in sorted(edits, key=lambda each: each.range.start)[::-1]:
            span = self.span(name, edit.range)
            text = text[: span.start] + edit.new_text + text[span.stop :]
        return text

    def shown(self, name="shop/agents.py"):
        """The code of each error that is shown now, and the text that it marks."""
        found = self.client.diagnostics.get(self.uri(name), [])
        errors = [each for each in found if each.severity == types.DiagnosticSeverity.Error]
        return sorted((each.code, self.text_in(name, each.range)) for each in errors)

    async def errors(self, name="shop/agents.py"):
        """The server publishes its diagnostics before it answers a request."""
        document = types.TextDocumentIdentifier(self.uri(name))
        await self.client.text_document_hover_async(
            types.HoverParams(document, types.Position(0, 0))
        )
        return self.shown(name)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


@asynccontextmanager
async def editing(project):
    client = await ClientServerConfig([sys.executable, "-m", "needlr_codegen", "server"]).start()
    try:
        await client.initialize_session(
            types.InitializeParams(types.ClientCapabilities(), root_uri=project.root.as_uri())
        )
        yield Editor(client, project)
    finally:
        await client.shutdown_session()
        await client.stop()
    assert not client.messages
