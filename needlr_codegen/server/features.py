"""The messages of the protocol that the server answers."""

import gc
from typing import NamedTuple

from lsprotocol import types

from .. import escaping
from .cursor import Mention, mention_at
from .documents import Documents, path_of
from .names import Names
from .project import OpenProject
from .session import Session

# pygls passes the session to a handler whose first parameter has its type.
server = Session()


def serve() -> None:
    """Answer an editor on standard input and output, until it says `exit` or goes away."""
    gc.freeze()  # The collection after each analysis need not look at the imported modules.
    server.start_io()


class _Lookup(NamedTuple):
    documents: Documents
    project: OpenProject
    mention: Mention
    range: types.Range
    names: Names


def _look_up(session: Session, uri: str, position: types.Position) -> _Lookup | None:
    documents = session.refresh()
    if not (path := path_of(uri)) or not (projects := session.projects.projects_of(path)):
        return None
    text = "\n".join(documents.lines(path))
    if not (mention := mention_at(text, documents.offset(path, position))):
        return None
    project = projects[0]
    names = Names(project, path, mention)
    written = documents.range_between(path, mention.start, mention.end)
    return _Lookup(documents, project, mention, written, names)


@server.feature(types.INITIALIZED)
def start(session: Session, _: types.InitializedParams) -> None:
    session.refresh_soon()
    session.follow_disk()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
@server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def open_or_close(session: Session, _: object) -> None:
    session.projects.follow_disk()
    session.refresh_soon()


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def edit(session: Session, _: types.DidChangeTextDocumentParams) -> None:
    session.refresh_soon()


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
async def save(session: Session, params: types.DidSaveTextDocumentParams) -> None:
    if path := path_of(params.text_document.uri):
        await session.generate(path)


@server.feature(
    types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=['"', "'"])
)
def complete(session: Session, params: types.CompletionParams) -> list[types.CompletionItem]:
    if not (found := _look_up(session, params.text_document.uri, params.position)):
        return []
    kinds = types.CompletionItemKind
    items = []
    for name, detail in found.names.choices():
        body = escaping.python_literal(name)[1:-1]
        if found.mention.quote == "'":
            body = body.replace("'", "\\'")
        items.append(
            types.CompletionItem(
                label=body,
                kind=kinds.Value if found.mention.kind else kinds.Class,
                detail=detail,
                text_edit=types.TextEdit(found.range, body),
            )
        )
    return items


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def define(session: Session, params: types.DefinitionParams) -> list[types.Location]:
    if not (found := _look_up(session, params.text_document.uri, params.position)):
        return []
    places = filter(None, map(found.project.current, found.names.places()))
    return list(map(found.documents.location, places))


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(session: Session, params: types.HoverParams) -> types.Hover | None:
    found = _look_up(session, params.text_document.uri, params.position)
    if not found or not (text := found.names.description()):
        return None
    # Plain text, so that a name cannot become a link or an image.
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text), found.range)


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION,
    types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix]),
)
def fix(session: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    documents = session.refresh()
    if not (path := path_of(params.text_document.uri)):
        return []
    lines = range(params.range.start.line + 1, params.range.end.line + 2)
    actions = []
    for project in session.projects.projects_of(path)[:1]:
        for found, title, edits in project.fixes(path, lines):
            changes: dict[str, list[types.TextEdit]] = {}
            for edit in edits:
                change = types.TextEdit(documents.range(edit.place), edit.text)
                changes.setdefault(documents.uri(edit.place.path), []).append(change)
            actions.append(
                types.CodeAction(
                    title=title,
                    kind=types.CodeActionKind.QuickFix,
                    diagnostics=[documents.diagnostic(found)],
                    is_preferred=True,
                    edit=types.WorkspaceEdit(changes={**changes}),
                )
            )
    return actions
