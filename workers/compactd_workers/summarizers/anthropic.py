"""Summaries by a Claude model, through the official SDK."""

from typing import Any

from anthropic import AsyncAnthropic
from anthropic.types import Message

from compactd.errors import InvalidSetting
from compactd_service.models import model_named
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

# Generation 5 thinks unless told not to, and only these may be told. The rest get the lowest effort.
_THINKING_IS_OPTIONAL = {("opus", (5, 0)), ("sonnet", (5, 0)), ("haiku", (5, 5))}
_STOPS: dict[str | None, Stop] = {
    "end_turn": "end",
    "refusal": "refusal",
    "tool_use": "tool",
    "pause_turn": "tool",
    "model_context_window_exceeded": "window",
}


class AnthropicSummarizer:
    def __init__(self, model: str, *, window: int | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.name = f"anthropic:{model}"
        self.model = model_named(model)
        self.window = window or window_of(self.model)
        self.client = AsyncAnthropic(max_retries=0, timeout=timeout)
        self._timeout = timeout
        if not (self.client.api_key or self.client.auth_token or self.client.credentials):
            raise InvalidSetting(f"the summarizer {self.name} needs ANTHROPIC_API_KEY to be set")

    def params(self, system: str, prompt: str, max_tokens: int) -> dict[str, Any]:
        """The arguments of `messages.create`, which are also a batch entry's `params`."""
        params: dict[str, Any] = {
            "model": self.model.name,
            "system": system,
            "messages": [{"role": "user", "content": prompt}],
        }
        thinking = 0
        if (self.model.line, self.model.version) in _THINKING_IS_OPTIONAL:
            params["thinking"] = {"type": "disabled"}
        elif self.model.version >= (5, 0):
            params["output_config"] = {"effort": "low"}
            thinking = THINKING_ALLOWANCE
        return params | {"max_tokens": allowance(self.model, max_tokens, thinking)}

    def read(self, message: Message, *, batched: bool = False) -> Completion:
        text = "".join(block.text for block in message.content if block.type == "text")
        usage = Usage(
            uncached=message.usage.input_tokens,
            read=message.usage.cache_read_input_tokens or 0,
            written=message.usage.cache_creation_input_tokens or 0,
            output=message.usage.output_tokens,
        )
        return priced(
            self.model, text, _STOPS.get(message.stop_reason, "length"), usage, 0.5 if batched else 1
        )

    async def complete(self, system: str, prompt: str, max_tokens: int) -> Completion:
        return await self._send(self.params(system, prompt, max_tokens), betas="")

    def can_fork(self, request: dict[str, Any]) -> bool:
        body = body_of(request, without=())
        return (
            body.get("model") == self.model.name
            and "messages" in body
            # The provider would run these tools, or add to that thread, on the agent's behalf.
            and not any(body.get(field) for field in ("mcp_servers", "container", "thread"))
            # With these the reply cannot be prose, and without them the cache is missed.
            and (body.get("tool_choice") or {}).get("type") not in ("any", "tool")
            and not (body.get("output_config") or {}).get("format")
        )

    async def fork(self, request: dict[str, Any], instruction: str, max_tokens: int) -> Completion:
        body = body_of(request, without=("betas", "stop_sequences", "compaction", "diagnostics"))
        messages = list(body["messages"])
        end = len(messages)
        while end and messages[end - 1]["role"] == "system":  # no user message may follow one
            end -= 1
        # A mark looks back for the entry that the agent's last call wrote.
        block = {"type": "text", "text": instruction, "cache_control": {"type": "ephemeral"}}
        messages.insert(end, {"role": "user", "content": [block]})
        thinking = (body.get("thinking") or {}).get("budget_tokens", DEEP_THINKING_ALLOWANCE)
        body |= {"messages": messages, "max_tokens": allowance(self.model, max_tokens, thinking)}
        headers = request.get("extra_headers") or {}
        betas = [value for name, value in headers.items() if name.lower() == "anthropic-beta"]
        return await self._send(body, betas=",".join([*(request.get("betas") or ()), *betas]))

    async def aclose(self) -> None:
        await self.client.close()

    async def _send(self, body: dict[str, Any], betas: str) -> Completion:
        with guarded_call(self._timeout):
            # As `extra_body`, fields that this release of the SDK does not know pass through too.
            message = await self.client.messages.create(
                model=body["model"],
                max_tokens=body["max_tokens"],
                messages=[],
                extra_body=body,
                extra_headers={"anthropic-beta": betas} if betas else None,
                timeout=self._timeout,
            )
            return self.read(message)
