"""The tables of a store. The same statements make them in SQLite and in PostgreSQL.

Times are microseconds since 1970, on the database's clock. Text from outside is `escaped`, and is
looked up by its `digest`, because PostgreSQL takes no NUL and indexes no long text.
"""

from hashlib import sha256

MIGRATIONS = [
    (
        "CREATE TABLE needlr_schema (version INTEGER NOT NULL)",
        "INSERT INTO needlr_schema VALUES (0)",
        # `status` is "running", "waiting", "stopped" or "ended". A running conversation whose
        # lease has ended is interrupted. `token` is random, and is new for each writer.
        # `saves` is the position of the journal's last entry. `continuations` counts how often in
        # a row a server went on with it after an interruption.
        """CREATE TABLE needlr_conversations (
            key TEXT PRIMARY KEY,
            owner_digest TEXT NOT NULL,
            tenant_digest TEXT NOT NULL,
            workflow TEXT NOT NULL,
            status TEXT NOT NULL,
            is_cancelled INTEGER NOT NULL DEFAULT 0,
            token TEXT NOT NULL,
            lease_ends_at BIGINT NOT NULL DEFAULT 0,
            saves BIGINT NOT NULL DEFAULT 0,
            continuations INTEGER NOT NULL DEFAULT 0,
            updated_at BIGINT NOT NULL DEFAULT 0,
            id TEXT NOT NULL,
            owner TEXT NOT NULL,
            tenant TEXT NOT NULL
        )""",
        "CREATE INDEX needlr_by_change ON needlr_conversations (updated_at, key)",
        "CREATE INDEX needlr_by_status ON needlr_conversations (status, updated_at, key)",
        "CREATE INDEX needlr_by_owner ON needlr_conversations "
        "(owner_digest, tenant_digest, status, updated_at)",
        "CREATE INDEX needlr_by_tenant ON needlr_conversations (tenant_digest, status, updated_at)",
        # The result, as a list of changes. See journal.py.
        """CREATE TABLE needlr_journal (
            conversation TEXT NOT NULL REFERENCES needlr_conversations ON DELETE CASCADE,
            position BIGINT NOT NULL,
            entry TEXT NOT NULL,
            PRIMARY KEY (conversation, position)
        )""",
        # What waits for a person, so that a list needs no result.
        # `kind` is "approval" or "question".
        """CREATE TABLE needlr_requests (
            conversation TEXT NOT NULL REFERENCES needlr_conversations ON DELETE CASCADE,
            position INTEGER NOT NULL,
            id_digest TEXT NOT NULL,
            kind TEXT NOT NULL,
            request TEXT NOT NULL,
            PRIMARY KEY (conversation, position)
        )""",
        "CREATE INDEX needlr_by_request ON needlr_requests (id_digest)",
        # What a server has shown to the owner in all runs, under the ids that its clients know.
        """CREATE TABLE needlr_messages (
            conversation TEXT NOT NULL REFERENCES needlr_conversations ON DELETE CASCADE,
            position BIGINT NOT NULL,
            id_digest TEXT NOT NULL,
            message TEXT NOT NULL,
            PRIMARY KEY (conversation, position),
            UNIQUE (conversation, id_digest)
        )""",
    ),
]
"""For each version, the statements that lead to it. A released one never changes."""

VERSION = len(MIGRATIONS)

IS_CLAIMED = "(status = 'running' AND lease_ends_at > {now})"
IS_INTERRUPTED = "(status = 'running' AND lease_ends_at <= {now})"
STATUS = f"CASE WHEN {IS_INTERRUPTED} THEN 'interrupted' ELSE status END"


def escaped(text: str) -> str:
    """Any text as printable ASCII. Unlike JSON, it keeps two lone surrogates apart from a pair."""
    return text.encode("unicode_escape").decode("ascii")


def unescaped(stored: str) -> str:
    return stored.encode("ascii").decode("unicode_escape")


def digest(*texts: str) -> str:
    return sha256("\n".join(map(escaped, texts)).encode()).hexdigest()
