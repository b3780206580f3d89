"""Serves the page, and runs the flow one step at a time. Each response has the whole state."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse
from pydantic import BaseModel

from needlr_core.flow import FlowGraph, FlowStepper, TraceEvent

from .flow import Mission


class Command(BaseModel):
    # How many steps the page has seen. An old number is refused, so a double click runs one step.
    step: int


def create_app(graph: FlowGraph[Mission], mission: Mission) -> FastAPI:
    app = FastAPI()
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    stepper = FlowStepper(graph)
    trace: list[TraceEvent] = []
    one_at_a_time = asyncio.Lock()

    def needs_approval() -> bool:
        return stepper.current_node_id == "execute" and not stepper.halted

    async def take_step(command: Command, *, approved: bool) -> dict[str, Any]:
        async with one_at_a_time:
            if stepper.halted or command.step != len(trace):
                raise HTTPException(409, "That step is not the next one.")
            if approved != needs_approval():
                raise HTTPException(409, "The tool call needs approval, and nothing else does.")
            trace.append((await stepper.step(mission)).trace_event)
        return await state()

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("page.html"))

    @app.get("/state")
    async def state() -> dict[str, Any]:
        return {
            "goal": mission.goal,
            "active": stepper.current_node_id,
            "status": stepper.status,
            "pending": asdict(mission.request) if needs_approval() and mission.request else None,
            "events": [event.to_dict() for event in trace],
        }

    @app.post("/step")
    async def step(command: Command) -> dict[str, Any]:
        return await take_step(command, approved=False)

    @app.post("/approve")
    async def approve(command: Command) -> dict[str, Any]:
        return await take_step(command, approved=True)

    return app
