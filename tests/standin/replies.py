"""A script's reply, in each format's JSON and as its stream of events."""

import json

from tests.standin.rules import sign_thinking


def anthropic_message(call, reply, serial):
    content, usage = [], call.usage
    if reply.thinking is not None:
        signature = sign_thinking(call.body)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for n, tool in enumerate(reply.tools):
        content.append(
            {"type": "tool_use", "id": f"toolu_{serial}_{n}", "name": tool.name, "input": tool.input}
        )
    finished = "tool_use" if reply.tools else "end_turn"
    return {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": call.body["model"],
        "content": content,
        "stop_reason": {None: finished, "length": "max_tokens"}.get(reply.stop, reply.stop),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.prompt - usage.cache_read - usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        },
    }


def anthropic_events(call, message):
    start = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            empty = {field: "" for field in block if field != "type"}
            deltas = [{"type": f"{field}_delta", field: block[field]} for field in empty]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"input_tokens": None, "output_tokens": call.usage.output},
    }
    yield {"type": "message_stop"}


def _function(tool):
    return {"name": tool.name, "arguments": json.dumps(tool.input)}


def _cached(usage):
    return {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}


def chat_completion(call, reply, serial):
    message = {"role": "assistant", "content": reply.text or (None if reply.tools else "")}
    if reply.tools:
        message["tool_calls"] = [
            {"id": f"call_{serial}_{n}", "type": "function", "function": _function(tool)}
            for n, tool in enumerate(reply.tools)
        ]
    finished = "tool_calls" if reply.tools else "stop"
    stop = {None: finished, "refusal": "content_filter"}.get(reply.stop, reply.stop)
    return {
        "id": f"chatcmpl-{serial}",
        "object": "chat.completion",
        "created": 0,
        "model": call.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": call.usage.prompt,
            "completion_tokens": call.usage.output,
            "total_tokens": call.usage.prompt + call.usage.output,
            "prompt_tokens_details": _cached(call.usage),
        },
    }


def chat_events(call, completion):
    choice = completion["choices"][0]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "content": choice["message"]["content"]}]
    for index, tool in enumerate(choice["message"].get("tool_calls", [])):
        deltas.append({"tool_calls": [tool | {"index": index}]})
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (call.body.get("stream_options") or {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": completion["usage"]}


def response(call, reply, serial):
    output = []
    if reply.text:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append({"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": [text]})
    for n, tool in enumerate(reply.tools):
        ids = {"id": f"fc_{serial}_{n}", "call_id": f"call_{serial}_{n}"}
        output.append({"type": "function_call", **ids, **_function(tool)})
    if reply.thinking is not None and output:
        output[0]["id"] += f"_rs_{serial}"
        output.insert(0, {"type": "reasoning", "id": f"rs_{serial}", "summary": [], "encrypted_content": "e"})
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
    return empty_response(call) | {
        "id": f"resp_{serial}",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "usage": {
            "input_tokens": call.usage.prompt,
            "input_tokens_details": _cached(call.usage),
            "output_tokens": call.usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": call.usage.prompt + call.usage.output,
        },
    }


def empty_response(call):
    head = {"id": "resp_0", "object": "response", "created_at": 0, "model": call.body["model"]}
    return head | {"status": "in_progress", "output": [], "usage": None, "error": None}


def response_events(call, response):
    start = empty_response(call) | {"id": response["id"]}
    yield {"type": "response.created", "response": start}
    yield {"type": "response.in_progress", "response": start}
    for index, item in enumerate(response["output"]):
        texts = item.get("content", [])
        added = item | {"content": []} if texts else item
        yield {"type": "response.output_item.added", "output_index": index, "item": added}
        for part in texts:
            at = {"output_index": index, "item_id": item["id"], "content_index": 0}
            yield {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
            yield {"type": "response.output_text.delta", **at, "delta": part["text"], "logprobs": []}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def error_body(call, error):
    """`error` is a `Rejected` or a `Failure`."""
    if call.path.startswith("/model/"):
        return {"message": error.message}
    if call.format != "anthropic":
        return {"error": {"message": error.message, "type": error.type, "param": None, "code": error.code}}
    details = {"details": {"error_code": error.code}} if error.code else {}
    return {"type": "error", "error": {"type": error.type, "message": error.message, **details}}


def error_events(call, error):
    if call.format != "responses":
        return [error_body(call, error)]
    start, cause = empty_response(call), {"code": error.code, "message": error.message}
    return [
        {"type": "response.created", "response": start},
        {"type": "response.in_progress", "response": start},
        {"type": "error", **error_body(call, error)},
        {"type": "response.failed", "response": start | {"status": "failed", "error": cause}},
    ]


BODIES = {"anthropic": anthropic_message, "chat": chat_completion, "responses": response}
EVENTS = {"anthropic": anthropic_events, "chat": chat_events, "responses": response_events}
