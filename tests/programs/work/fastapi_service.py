"""One application mounted inside another, so that each request passes through both."""

import asyncio

import fastapi
import handling

app, inner = fastapi.FastAPI(), fastapi.FastAPI()
app.mount("/", inner)


@inner.get("/")
async def answer():
    return fastapi.responses.PlainTextResponse(handling.handle())


@inner.get("/abandoned")
async def outlast_the_client(request: fastapi.Request):
    while not await request.is_disconnected():
        await asyncio.sleep(0.01)


@inner.get("/fails")
async def fail():
    raise ValueError("as planned")


handling.announce_worker()
