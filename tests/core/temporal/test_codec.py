"""Runs whose payloads are encrypted, which makes them larger."""

import pytest
from cryptography.fernet import Fernet
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
)

from needlr_core import Approve
from needlr_core.temporal import DurabilityError
from needlr_core.testing import ScriptedChatClient, handoff
from tests.core.temporal.support import failure_of
from tests.support.runs import refund, speakers
from tests.support.temporal import history_of

pytestmark = pytest.mark.temporal


class Encrypts(PayloadCodec):
    """Fernet writes base64, so a payload grows by a third."""

    cipher = Fernet(Fernet.generate_key())

    async def encode(self, payloads):
        sealed = (self.cipher.encrypt(each.SerializeToString()) for each in payloads)
        return [Payload(metadata={"encoding": b"binary/encrypted"}, data=each) for each in sealed]

    async def decode(self, payloads):
        return [Payload.FromString(self.cipher.decrypt(each.data)) for each in payloads]


@pytest.fixture
async def cluster(cluster_on, server):
    return await cluster_on(server, data_converter=DataConverter(payload_codec=Encrypts()))


async def test_a_large_reply_and_an_edited_approval(cluster, shop):
    await cluster.serve(ScriptedChatClient({"Billing": [refund(1), "x" * 650_000]}))
    run = await cluster.start("billing", "Private words")
    (request,) = await run.pending()
    with pytest.raises(ValueError, match="would refuse"):
        await run.decide({request.id: Approve(arguments={"number": "Private words"})})
    await run.decide({request.id: Approve(arguments={"number": 2})})
    assert (len((await run.result()).text), shop.module.calls) == (650_000, [("refund", 2)])
    assert b"Private words" not in await history_of(run)


@pytest.mark.parametrize("size", [800_000, 1_700_000])
async def test_a_reply_that_fits_only_without_the_codec(cluster, size):
    model = ScriptedChatClient({"Triage": [handoff("Billing")], "Billing": ["x" * size]})
    await cluster.serve(model)
    failed = await failure_of(cluster.run("handoff", "Go"), "bytes after the payload codec")
    assert (speakers(failed), len(model.requests)) == (["Triage"], 2)


async def test_a_message_that_fits_only_without_the_codec(cluster):
    with pytest.raises(DurabilityError, match="after the payload codec"):
        await cluster.start("billing", "x" * 800_000)


@pytest.mark.parametrize(
    ("failures", "is_readable"),
    [(DefaultFailureConverter, True), (DefaultFailureConverterWithEncodedAttributes, False)],
)
async def test_error_text_needs_the_failure_converter(cluster_on, server, failures, is_readable):
    converter = DataConverter(payload_codec=Encrypts(), failure_converter_class=failures)
    cluster = await cluster_on(server, data_converter=converter)
    await cluster.serve(ScriptedChatClient({"Billing": [TypeError("Private words")]}))
    run = await cluster.start("billing", "Go")
    await failure_of(run.result(), "Private words")
    assert (b"Private words" in await history_of(run)) == is_readable
