"""What a waiting run asks, and the JSON form of an answer. Runs and clients share these rules.

An answer maps each id to a decision, or to a person's reply. An id says which of them it needs,
so an answer in a history can be judged long after its requests are gone.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from ..controls import Approve, Decision, Deny
from ..runtime.arguments import check_answers, check_decisions
from ..runtime.turns.person import Person
from ..runtime.values.value_type import text_of_answer

# How the id of a question begins. That of an approval has only hex digits.
TEXT_QUESTION = "text-"
TYPED_QUESTION = "typed-"


def store_decisions(decisions: Mapping[str, Decision]) -> dict[str, Any]:
    return {key: _store_decision(key, each) for key, each in decisions.items()}


def load_decisions(stored: Mapping[str, Any]) -> dict[str, Decision]:
    """A value that is no decision stays as it is, for `check_decisions` to refuse."""
    return {key: _load_decision(each) for key, each in stored.items()}


def store_answers(answers: Mapping[str, object]) -> dict[str, Any]:
    return {key: _store_answer(key, answer) for key, answer in answers.items()}


def split(content: Mapping[str, Any]) -> tuple[dict[str, Decision], dict[str, object]]:
    """The decisions and the people's replies in an answer."""
    answers = {key: each for key, each in content.items() if _is_question(key)}
    return load_decisions({key: content[key] for key in content if key not in answers}), answers


def check_parts(
    ids: Iterable[str], decisions: Mapping[str, Decision], answers: Mapping[str, object]
) -> None:
    """Raise `ValueError` for every mistake that shows without the user's code."""
    if not (ids := list(ids)):
        raise ValueError("No approval is pending, and no question is open.")
    check_decisions([key for key in ids if not _is_question(key)], decisions)
    check_answers([key for key in ids if _is_question(key)], answers)
    for key, value in answers.items():
        if key.startswith(TEXT_QUESTION):
            try:
                Person(output_type=None).checked_answer(value)
            except ValueError as error:
                raise ValueError(f"The answer to {key} is not valid: {error}") from error


def check_content(ids: Collection[str], content: object) -> None:
    """Like `check_parts`, for an answer as it was sent."""
    if not isinstance(content, Mapping):
        raise ValueError("An answer must map approval ids to decisions.")
    check_parts(ids, *split(content))


def needs_verdict(content: Mapping[str, Any]) -> bool:
    """Whether only a worker can judge the answer, as it has the tools and the people's types."""
    decisions, answers = split(content)
    return any(isinstance(each, Approve) and each.arguments for each in decisions.values()) or any(
        key.startswith(TYPED_QUESTION) for key in answers
    )


def _is_question(key: str) -> bool:
    return key.startswith((TEXT_QUESTION, TYPED_QUESTION))


def _store_decision(key: str, decision: Decision) -> object:
    if isinstance(decision, Approve):
        return {"approve": _as_json(dict(decision.arguments), f"The arguments for {key}")}
    return {"deny": decision.reason} if isinstance(decision, Deny) else decision


def _store_answer(key: str, answer: object) -> object:
    if not key.startswith(TYPED_QUESTION):
        return _as_json(answer, f"The answer to {key}")
    try:  # As text, which can also hold bytes and infinite floats.
        return text_of_answer(answer)
    except ValueError as error:
        raise ValueError(f"The answer to {key} cannot be stored as JSON: {error}") from error


def _load_decision(stored: Any) -> Any:
    match stored:
        case {"approve": dict(arguments)}:
            return Approve(arguments=arguments)
        case {"deny": str(reason)}:
            return Deny(reason)
    return stored


def _as_json(value: object, what: str) -> Any:
    if isinstance(value, str):  # Pydantic refuses a lone surrogate.
        return value
    try:
        return to_jsonable_python(value, by_alias=True)
    except ValueError as error:
        raise ValueError(f"{what} cannot be stored as JSON: {error}") from error
