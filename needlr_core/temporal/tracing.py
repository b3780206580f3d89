"""Keeps workflow code from reporting spans for work that happens elsewhere, or happened before.

Agent Framework has no switch for single spans. But OpenTelemetry's default sampler drops every
span under a parent that is not sampled.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import context, trace

_NOT_SAMPLED = trace.NonRecordingSpan(trace.SpanContext(trace_id=1, span_id=1, is_remote=False))
_REAL_PARENT = context.create_key("needlr-real-parent")


@contextmanager
def spans_dropped() -> Iterator[None]:
    """Drop the spans that start in this block."""
    remembered = context.set_value(_REAL_PARENT, _real_parent())
    token = context.attach(trace.set_span_in_context(_NOT_SAMPLED, remembered))
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def spans_kept() -> Iterator[None]:
    """Undo `spans_dropped`, so that an activity that starts in this block is traced as usual."""
    token = context.attach(trace.set_span_in_context(_real_parent()))
    try:
        yield
    finally:
        context.detach(token)


def _real_parent() -> trace.Span:
    span = context.get_value(_REAL_PARENT)
    return span if isinstance(span, trace.Span) else trace.get_current_span()
