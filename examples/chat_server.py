"""A chat server for many tenants, on one compactd client and one pool of connections to Anthropic.

    TENANT_TOKENS='{"a-long-secret": "acme"}' ANTHROPIC_API_KEY=... uvicorn --app-dir examples chat_server:app

    curl localhost:8000/chats/42 -H 'Authorization: Bearer a-long-secret' \
        -d '{"messages": [{"role": "user", "content": "Hello"}]}'

The caller keeps the whole history and posts it each time. A token decides the tenant, and each tenant has a
namespace of its own, so two tenants' chats with the same id never meet.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anthropic
import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from compactd import AsyncClient, AsyncSession, ContextOverflow, InvalidRequest, Policy

MODEL = "claude-sonnet-5-6"
POLICY = Policy(ceiling=30_000)


class Chat(msgspec.Struct):
    messages: list[dict[str, Any]]


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
    tenants = msgspec.json.decode(os.environ["TENANT_TOKENS"], type=dict[str, str])
    async with AsyncClient() as compactd, anthropic.AsyncAnthropic() as sdk:
        yield {"tenants": tenants, "compactd": compactd, "sdk": sdk}


def session_of(request: Request) -> AsyncSession:
    tenant = request.state.tenants.get(request.headers.get("authorization", "").removeprefix("Bearer "))
    if tenant is None:
        raise HTTPException(401)
    compactd: AsyncClient = request.state.compactd
    return compactd.session(request.path_params["chat"], POLICY, namespace=tenant)


async def reply(request: Request) -> JSONResponse:
    claude = session_of(request).wrap(request.state.sdk)
    message = await claude.messages.create(
        model=MODEL,
        max_tokens=4_000,
        cache_control={"type": "ephemeral"},
        messages=msgspec.json.decode(await request.body(), type=Chat).messages,
    )
    return JSONResponse({"role": "assistant", "content": message.to_dict()["content"]})


async def search(request: Request) -> JSONResponse:
    hits = await session_of(request).search(request.query_params.get("text", ""))
    return JSONResponse(msgspec.to_builtins(hits))


async def refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"error": str(error)}, 413 if isinstance(error, ContextOverflow) else 400)


app = Starlette(
    routes=[Route("/chats/{chat}", reply, methods=["POST"]), Route("/chats/{chat}/search", search)],
    exception_handlers=dict.fromkeys(
        (ContextOverflow, InvalidRequest, msgspec.DecodeError, anthropic.BadRequestError), refuse
    ),
    lifespan=lifespan,
)
