"""Reads and rebuilds the envelope of a provider's request: everything but the messages themselves."""

from collections.abc import Mapping, Sequence
from typing import Any

from compactd.errors import InvalidRequest
from compactd.policy import FormatName, Policy
from compactd.wire import Patch, Usage

# Only these are sent to a host, so headers, keys and MCP tokens never are.
_FRAME_FIELDS = ("system", "instructions", "tools", "functions", "tool_choice", "thinking", "output_config")
_TOOL_SECRETS = ("authorization", "authorization_token", "headers", "domain_secrets", "server_url")
_SCHEMAS = ("input_schema", "input_examples", "parameters", "output_schema")
_REPLY_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_CHAT_ROLES = ("tool", "developer", "function")
_CHAT_BLOCKS = ("image_url", "input_audio", "file", "refusal")
_ANTHROPIC_BLOCKS = ("tool_use", "_result", "thinking", "image", "document", "compaction")  # endings
_CLEARING_BETA = "context-management-2025-06-27"


def messages_field(request: Mapping[str, Any]) -> str:
    return "input" if "input" in request and "messages" not in request else "messages"


def messages_of(request: Mapping[str, Any]) -> Sequence[Any]:
    if not isinstance(request, Mapping):
        raise InvalidRequest(f"the request must be a dict, not {type(request).__name__}")
    _refuse_remote_history(request)
    field = messages_field(request)
    messages = request.get(field)
    if field == "input" and isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple) or not messages:
        raise InvalidRequest(f"{field} must be a non-empty list, not {messages!r:.80}")
    return messages


def _refuse_remote_history(request: Mapping[str, Any]) -> None:
    for field in ("previous_response_id", "conversation", "thread"):
        value = request.get(field)
        if value and (field != "thread" or (isinstance(value, dict) and value.get("type") == "continue")):
            raise InvalidRequest(
                f"{field} keeps the history at the provider, where it cannot be compacted; "
                f"leave it out and send the whole history in {messages_field(request)}"
            )


def frame_of(request: Mapping[str, Any]) -> dict[str, Any]:
    return {field: request[field] for field in _FRAME_FIELDS if request.get(field)}


def without_secrets(frame: dict[str, Any]) -> dict[str, Any]:
    return {**frame, "tools": _scrubbed(frame["tools"])} if "tools" in frame else frame


def _scrubbed(value: Any) -> Any:
    """Tools that the provider runs carry credentials in their settings. A schema holds only names."""
    if isinstance(value, list):
        return [_scrubbed(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {k: v if k in _SCHEMAS else _scrubbed(v) for k, v in value.items() if k not in _TOOL_SECRETS}


def model_of(request: Mapping[str, Any]) -> str:
    model = request.get("model") or ""
    if not isinstance(model, str) or not model.isprintable():
        raise InvalidRequest(f"model must be a name, not {model!r:.80}")
    return str.__str__(model)


def max_tokens_of(request: Mapping[str, Any]) -> int | None:
    for field in _REPLY_FIELDS:
        if value := request.get(field):
            if type(value) is not int or not 0 < value < 2**40:
                raise InvalidRequest(f"{field} must be a positive whole number, not {value!r:.80}")
            return value
    return None


def evident_format(request: Mapping[str, Any], messages: Sequence[Any]) -> FormatName | None:
    """The format that the request gives away, if it holds anything but plain text."""
    if messages_field(request) == "input":
        return "responses"
    if request.get("system"):
        return "anthropic"
    for message in messages:
        message = getattr(message, "plain", message)
        if not isinstance(message, dict):
            continue
        if message.get("role") in _CHAT_ROLES or message.get("tool_calls"):
            return "chat"
        content = message.get("content")
        for block in content if isinstance(content, list | tuple) else ():
            block = getattr(block, "plain", block)
            kind = block.get("type") if isinstance(block, dict) else None
            if kind in _CHAT_BLOCKS:
                return "chat"
            if isinstance(kind, str) and kind.endswith(_ANTHROPIC_BLOCKS):
                return "anthropic"
    return None


def likely_format(request: Mapping[str, Any], first: Any) -> FormatName:
    """For plain text, which reads the same in both."""
    opens_with_system = isinstance(first, dict) and first.get("role") == "system"
    model = model_of(request)
    return "anthropic" if ("claude" in model or not model) and not opens_with_system else "chat"


def rebuilt(request: Mapping[str, Any], view: list[Any], patch: Patch, policy: Policy) -> dict[str, Any]:
    field = messages_field(request)
    out = {**request, field: view}
    if isinstance(request[field], str) and view == [{"role": "user", "content": request[field]}]:
        out[field] = request[field]
    if policy.reply_budget and patch.report.max_tokens:
        _lower_reply(out, patch.report.max_tokens)
    if patch.clear_above:
        _ask_provider_to_clear(out, patch.clear_above, policy)
    return out


def _lower_reply(request: dict[str, Any], tokens: int) -> None:
    thinking = request.get("thinking")
    if isinstance(thinking, dict) and thinking.get("budget_tokens"):
        tokens = max(tokens, thinking["budget_tokens"] + 1_024)  # the provider wants room beyond the thinking
    for field in _REPLY_FIELDS:
        if request.get(field):
            request[field] = min(request[field], tokens)


def _ask_provider_to_clear(request: dict[str, Any], above: int, policy: Policy) -> None:
    body = request.get("extra_body") or {}
    if request.get("context_management") or "context_management" in body:
        return  # the caller's own settings stand
    edit = {
        "type": "clear_tool_uses_20250919",
        "trigger": {"type": "input_tokens", "value": above},
        "clear_at_least": {"type": "input_tokens", "value": above // 3},
        "exclude_tools": list(policy.protected_tools),
    }
    headers = request.get("extra_headers") or {}
    betas = [*(request.get("betas") or ()), headers.get("anthropic-beta"), _CLEARING_BETA]
    request["extra_body"] = {**body, "context_management": {"edits": [edit]}}
    request["extra_headers"] = {**headers, "anthropic-beta": ",".join(filter(None, betas))}


def usage_of(response: Any) -> Usage | None:
    """The whole prompt's size, whichever way the provider reports it. None where it does not."""
    usage = _field(response, "usage")
    # Top-level figures add up the provider's own iterations; only the last one saw the final prompt.
    iterations = [step for step in _field(usage, "iterations") or () if _field(step, "type") == "message"]
    usage = iterations[-1] if iterations else usage
    output = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
    read = _count(usage, "cache_read_input_tokens")
    prompt = _count(usage, "prompt_tokens") or (
        _count(usage, "input_tokens") + _count(usage, "cache_creation_input_tokens") + read
    )
    details = _field(usage, "prompt_tokens_details") or _field(usage, "input_tokens_details")
    return Usage(prompt, output, read or _count(details, "cached_tokens")) if prompt else None


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _count(holder: Any, name: str) -> int:
    value = _field(holder, name)
    return value if type(value) is int and 0 < value < 2**40 else 0
