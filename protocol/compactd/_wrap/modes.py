"""Lets one coroutine serve sync and async SDK clients.

Under `Sync` nothing ever suspends, so a coroutine runs to its end on the caller's thread, with no event loop.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import anyio.to_thread

if TYPE_CHECKING:
    from httpx2 import Response

T = TypeVar("T")
Chunks: TypeAlias = AsyncGenerator[bytes, None]


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise RuntimeError("A synchronous call tried to wait on an event loop.")


class Sync:
    def expose(self, flow: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., T]:
        return lambda *args, **kwargs: finish(flow(*args, **kwargs))

    async def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    call_session = call

    async def read(self, response: Response) -> bytes:
        return response.read()

    async def close(self, response: Response) -> None:
        response.close()

    async def chunks(self, response: Response) -> Chunks:
        for chunk in type(response).iter_bytes(response):
            yield chunk

    def substitute(self, response: Response, chunks: Chunks) -> None:
        """Makes `chunks` the body that the SDK, or a caller with the raw response, reads."""

        def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
            del response.iter_bytes  # ends the reference cycle, so that a dropped stream closes at once
            while (chunk := finish(anext(chunks, None))) is not None:
                yield chunk

        response.iter_bytes = iter_bytes  # type: ignore[method-assign]


class Async:
    def expose(self, flow: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., Coroutine[Any, Any, T]]:
        return flow

    async def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    async def call_session(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A sync session's methods block, so they run on a thread."""
        if inspect.iscoroutinefunction(method):
            return await method(*args, **kwargs)
        return await anyio.to_thread.run_sync(partial(method, *args, **kwargs))

    async def read(self, response: Response) -> bytes:
        return await response.aread()

    async def close(self, response: Response) -> None:
        await response.aclose()

    def chunks(self, response: Response) -> Chunks:
        return response.aiter_bytes()

    def substitute(self, response: Response, chunks: Chunks) -> None:
        def aiter_bytes(chunk_size: int | None = None) -> Chunks:
            del response.aiter_bytes
            return chunks

        response.aiter_bytes = aiter_bytes  # type: ignore[method-assign]


Mode: TypeAlias = Sync | Async
