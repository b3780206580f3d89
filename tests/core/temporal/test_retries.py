"""Retries follow each provider's errors."""

import asyncio
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from temporalio.common import RetryPolicy

from needlr_core.temporal import CallPolicy
from needlr_core.testing import ScriptedChatClient
from tests.core.temporal.support import TWICE, failure_of
from tests.support.providers import PROVIDERS, fail, say

pytestmark = pytest.mark.temporal


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_only_a_passing_error_is_retried(cluster, provider):
    with provider() as mock:
        await cluster.serve(mock.client(), model_calls=TWICE)
        attempts = {}
        for status in (400, 403, 429, 503):
            mock.play([fail(status)] * 3)
            await failure_of(cluster.run("billing", "Go"), "Billing failed")
            attempts[status] = len(mock.requests)
    assert attempts == {400: 1, 403: 1, 429: 2, 503: 2}


async def cancel(run):
    await run.cancel()
    assert not await run.pending()


async def seconds_until_the_retry(run):
    """The delay that the server has planned after the first attempt."""
    async with asyncio.timeout(60):
        while True:
            for call in (await run.handle.describe()).raw_description.pending_activities:
                if call.HasField("next_attempt_schedule_time") and call.attempt == 2:
                    planned, failed = (
                        call.next_attempt_schedule_time,
                        call.last_attempt_complete_time,
                    )
                    return (planned.ToMilliseconds() - failed.ToMilliseconds()) / 1000
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_the_next_attempt_waits_for_retry_after(cluster, provider):
    with provider([fail(429, retry_after=60), say("Too early.")]) as mock:
        await cluster.serve(mock.client())
        run = await cluster.start("billing", "Go")
        assert await seconds_until_the_retry(run) == pytest.approx(60, abs=2)
        await cancel(run)


def in_ten_minutes():
    return format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)


@pytest.mark.parametrize(
    ("attributes", "seconds"),
    [
        (lambda: {"headers": {"retry-after": in_ten_minutes()}}, 600),
        (lambda: {"headers": {"retry-after-ms": "200000", "retry-after": "900"}}, 200),
        (lambda: {"details": {"error": {"details": [{}, {"retryDelay": "300s"}]}}}, 300),
        (lambda: {"headers": {"retry-after": "inf"}}, 3600),
        (lambda: {"headers": {"retry-after": "soon", "retry-after-ms": "nan"}}, 1000),
        (lambda: {"headers": {"retry-after": "-5"}}, 1000),
    ],
    ids=["date", "milliseconds", "Gemini's body", "too long", "unreadable", "negative"],
)
async def test_other_ways_to_name_a_delay(cluster, attributes, seconds):
    error = ConnectionError("Busy")
    vars(error).update(attributes())
    slow = CallPolicy(retry_policy=RetryPolicy(timedelta(seconds=1000)))
    await cluster.serve(ScriptedChatClient({"Billing": [error]}), model_calls=slow)
    run = await cluster.start("billing", "Go")
    assert await seconds_until_the_retry(run) == pytest.approx(seconds, rel=0.1)
    await cancel(run)
