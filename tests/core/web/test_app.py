"""Mistakes in the arguments of `create_app` and `Caller` are found at once."""

import pytest

from needlr_core.web import Caller
from tests.core.web.desk_app import app_of


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"workflows": {}}, "at least one"),
        ({"workflows": {"desk": "triage"}}, "maps 'desk' to 'triage'"),
        ({"workflows": {"desk": lambda factory: None}}, "a WorkflowFactory built"),
        ({"authenticate": None}, "authenticate must"),
        ({"request_data": {"user": "ann"}}, "request_data must"),
        ({"user_approves": "pay"}, "user_approves must"),
        ({"user_approves": [print]}, "user_approves must"),
        ({"limits": 300}, "limits must"),
    ],
)
def test_a_bad_argument_is_named(desk, store, options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        app_of(desk, store, **options)


@pytest.mark.parametrize("fields", [("",), (None,), (17,), ("ann", None), ("ann", "", "false")])
def test_an_unclear_caller_is_refused(fields):
    with pytest.raises((TypeError, ValueError), match="Caller: "):
        Caller(*fields)
