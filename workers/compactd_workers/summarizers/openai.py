"""Summaries through the official OpenAI SDK, which also reaches vLLM, Ollama and llama.cpp."""

from typing import Any

from msgspec.structs import replace
from openai import AsyncOpenAI, OpenAIError

from compactd.errors import InvalidSetting
from compactd_service.models import Model, model_named
from compactd_service.tokens import count
from compactd_workers.summarizers.base import (
    DEEP_THINKING_ALLOWANCE,
    DEFAULT_TIMEOUT,
    THINKING_ALLOWANCE,
    Completion,
    Stop,
    Usage,
    allowance,
    body_of,
    guarded_call,
    priced,
    window_of,
)

_STOPS: dict[str | None, Stop] = {"stop": "end", "content_filter": "refusal"}
_NOT_FORKED = ("max_tokens", "max_completion_tokens", "n", "stop", "prediction", "background")


class OpenAISummarizer:
    def __init__(self, model: str, *, window: int | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.name = f"openai:{model}"
        self.model = model_named(model)
        self.window = window or window_of(self.model)
        self._timeout = timeout
        try:
            self._client = AsyncOpenAI(max_retries=0, timeout=timeout)
        except OpenAIError as error:
            raise InvalidSetting(
                f"the summarizer {self.name} needs OPENAI_API_KEY to be set; a local server takes any value"
            ) from error

    async def complete(self, system: str, prompt: str, max_tokens: int) -> Completion:
        effort = _lowest_effort(self.model)
        # An unknown model may think whatever it is told, but a small window has no room to spare.
        thinks = effort not in (None, "none") or not self.model.known
        limit = allowance(self.model, max_tokens, min(THINKING_ALLOWANCE, 2 * max_tokens) if thinks else 0)
        if self.model.known and self.model.family == "gpt" and _responses_only(self.model):
            limit = allowance(self.model, max_tokens, DEEP_THINKING_ALLOWANCE)
            return await self._respond({"instructions": system, "input": prompt, "store": False}, limit)

        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        completion = await self._chat(
            {"messages": messages} | ({"reasoning_effort": effort} if effort else {}), limit
        )
        # Some servers drop what does not fit and say nothing. Their usage gives it away.
        sent = count(system) + count(prompt)
        if not self.model.known and sent > 2_000 and 0 < completion.usage.prompt < 0.7 * sent:
            return replace(completion, finished=False, stop="window")
        return completion

    def can_fork(self, request: dict[str, Any]) -> bool:
        body = body_of(request, without=())
        reply_format = body.get("response_format") or (body.get("text") or {}).get("format") or {}
        return (
            body.get("model") == self.model.name
            # The provider would run these tools, or add to that conversation, on the agent's behalf.
            and not any(tool.get("type") in ("mcp", "code_interpreter") for tool in body.get("tools") or ())
            and not body.get("conversation")
            # With these the reply cannot be prose, and without them the cache is missed.
            and body.get("tool_choice") in (None, "auto", "none")
            and reply_format.get("type", "text") == "text"
        )

    async def fork(self, request: dict[str, Any], instruction: str, max_tokens: int) -> Completion:
        body = body_of(request, without=_NOT_FORKED)
        limit = allowance(
            self.model, max_tokens, DEEP_THINKING_ALLOWANCE if _lowest_effort(self.model) else 0
        )
        appended = {"role": "user", "content": instruction}
        if "messages" in body:
            return await self._chat(body | {"messages": [*body["messages"], appended]}, limit)
        items = (
            [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        )
        return await self._respond(body | {"input": [*items, appended]}, limit)

    async def aclose(self) -> None:
        await self._client.close()

    async def _chat(self, body: dict[str, Any], limit: int) -> Completion:
        # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
        limit_name = "max_completion_tokens" if self.model.family == "gpt" else "max_tokens"
        with guarded_call(self._timeout):
            # As `extra_body`, fields that this release of the SDK does not know pass through too.
            reply = await self._client.chat.completions.create(
                model=self.model.name, messages=[], extra_body=body | {limit_name: limit}
            )
            choice, usage = reply.choices[0], Usage()
            if billed := reply.usage:
                usage = _usage(billed.prompt_tokens, billed.prompt_tokens_details, billed.completion_tokens)
            stop = _STOPS.get(choice.finish_reason, "length")
            if choice.message.tool_calls or choice.message.function_call:
                stop = "tool"
            elif choice.message.refusal:
                stop = "refusal"
            return priced(self.model, choice.message.content or "", stop, usage)

    async def _respond(self, body: dict[str, Any], limit: int) -> Completion:
        with guarded_call(self._timeout):
            reply = await self._client.responses.create(
                model=self.model.name, extra_body=body | {"max_output_tokens": limit}
            )
            usage = Usage()
            if billed := reply.usage:
                usage = _usage(billed.input_tokens, billed.input_tokens_details, billed.output_tokens)
            parts = [part for item in reply.output if item.type == "message" for part in item.content]
            stop: Stop = "end"
            if any(item.type.endswith("_call") for item in reply.output):
                stop = "tool"
            elif any(part.type == "refusal" for part in parts):
                stop = "refusal"
            elif reply.status != "completed":
                stop = _STOPS.get(getattr(reply.incomplete_details, "reason", None), "length")
            return priced(self.model, reply.output_text, stop, usage)


def _responses_only(model: Model) -> bool:
    return "-pro" in model.name or "-codex" in model.name


def _lowest_effort(model: Model) -> str | None:
    """None for a model that takes no such parameter, or may not."""
    if not model.known or model.family != "gpt":
        return None
    if model.line == "o" or model.version >= (6, 0):
        return "low"
    if model.version >= (5, 1):
        return "none"
    return "minimal" if model.version == (5, 0) else None


def _usage(prompt: int, details: object, output: int) -> Usage:
    read = getattr(details, "cached_tokens", None) or 0
    written = getattr(details, "cache_write_tokens", None) or 0
    return Usage(max(0, prompt - read - written), read, written, output)
