"""Who makes a request, and what they may decide."""

from collections.abc import Collection
from dataclasses import dataclass

from ..controls import Approve, Decision, Deny
from ..records import ApprovalRequest, Question
from ..store.stored import Key
from .errors import Invalid


@dataclass(frozen=True)
class Caller:
    """The person or program behind a request. `authenticate` returns one."""

    id: str
    """Who it is. They own the conversations that they begin."""
    tenant: str = ""
    """Their organisation. They see nothing of any other."""
    is_reviewer: bool = False
    """Whether they decide what owners may not, in the conversations of others in their tenant."""

    def __post_init__(self) -> None:
        # Only a real bool is accepted, because the string "false" would count as true.
        for name, kind in (("id", str), ("tenant", str), ("is_reviewer", bool)):
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(f"Caller: {name} must be a {kind.__name__}, not {value!r}")
        if not self.id and not isinstance(self, Operator):
            raise ValueError("Caller: id must not be empty. For nobody, return None.")


class Operator(Caller):
    """The one caller of a local server, who reviews their own conversations too."""


def key_of(caller: Caller, conversation_id: str) -> Key:
    return Key(conversation_id, caller.id, caller.tenant)


@dataclass(frozen=True)
class Rights:
    """Each request is either its owner's to decide, or a reviewer's."""

    user_approves: Collection[str]

    def is_for_owner(self, request: ApprovalRequest | Question) -> bool:
        if isinstance(request, Question):
            return request.is_for_user
        return request.tool_name in self.user_approves

    def may_decide(self, caller: Caller, key: Key, request: ApprovalRequest | Question) -> bool:
        if key.tenant != caller.tenant:
            return False
        if key.owner == caller.id:
            return self.is_for_owner(request) or isinstance(caller, Operator)
        return caller.is_reviewer and not self.is_for_owner(request)


def is_reviewing(caller: Caller, key: Key) -> bool:
    """Whether the caller, who may decide a request, may also edit it and be told details."""
    return key.owner != caller.id or isinstance(caller, Operator)


def decision_in(body: object, *, may_edit: bool) -> Decision:
    if not isinstance(body, dict) or not isinstance(body.get("approved"), bool):
        raise Invalid('A decision must have "approved", as true or false.')
    if not may_edit and body.keys() != {"approved"}:
        raise Invalid('You may send only "approved".')
    if body.keys() - {"approved", "arguments", "reason"}:
        raise Invalid('A decision may have only "approved", "arguments" and "reason".')
    arguments, reason = body.get("arguments"), body.get("reason")
    if not isinstance(arguments, dict | None) or not isinstance(reason, str | None):
        raise Invalid('"arguments" must be an object, and "reason" must be text.')
    if body["approved"]:
        return Approve(arguments=arguments) if arguments else True
    return Deny(reason) if reason else False


def answer_in(body: object) -> object:
    if not isinstance(body, dict) or body.keys() != {"answer"}:
        raise Invalid('The reply to a question must have "answer", and nothing else.')
    return body["answer"]
