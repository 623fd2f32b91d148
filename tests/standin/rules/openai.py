"""The rules of OpenAI Chat Completions and Responses."""

import re

from tests.standin.rules.common import Rejected, blocks

RESPONSES_CALLS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
)


def check_chat(request):
    if not request.get("messages"):
        raise Rejected("Invalid 'messages': empty array.", code="empty_array")
    awaited = set()
    for index, message in enumerate(request["messages"]):
        role, where = message.get("role"), f"messages[{index}]"
        if role not in ("developer", "system", "user", "assistant", "tool", "function"):
            raise Rejected(f"Invalid value for '{where}.role': '{role}'.", code="invalid_value")
        for field in ("content", "tool_calls"):
            if message.get(field) == []:
                raise Rejected(f"Invalid '{where}.{field}': empty array.", code="empty_array")
        calls = [call["id"] for call in message.get("tool_calls") or []]
        says_more = calls or any(message.get(field) for field in ("function_call", "refusal", "audio"))
        if message.get("content") is None and not says_more and role != "function":
            raise Rejected(f"Invalid value for '{where}.content': expected a string, got null.")
        if role == "tool":
            if message.get("tool_call_id") not in awaited:
                raise Rejected(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding "
                    "message with 'tool_calls'."
                )
            if any(part["type"] != "text" for part in blocks(message["content"])):
                raise Rejected(f"Invalid '{where}'. Only text is allowed for messages with role 'tool'.")
            awaited.remove(message["tool_call_id"])
            continue
        if awaited:
            break
        awaited = set(calls)
        if len(awaited) < len(calls):
            raise Rejected(f"Invalid parameter: Duplicate value for 'tool_call_id' in {where}.")
    if awaited:
        raise Rejected(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            "'tool_call_id'. The following tool_call_ids did not have response messages: "
            + ", ".join(sorted(awaited))
        )


def check_responses(request):
    """A reasoning item `rs_X` is tied to the item that followed it if that one's id ends in `_rs_X`."""
    items = request.get("input")
    if not items:
        raise Rejected("One of 'input' or 'previous_response_id' must be provided.")
    if isinstance(items, str):
        return
    ids, calls, awaited = set(), set(), set()
    for index, item in enumerate(items):
        kind = item.get("type", "message")
        if item.get("id") in ids:
            raise Rejected(f"Duplicate item found with id {item['id']}. Remove duplicate items.")
        if item.get("id"):
            ids.add(item["id"])
        if kind in RESPONSES_CALLS:
            calls.add(item["call_id"])
            awaited.add(item["call_id"])
        elif kind.removesuffix("_output") in RESPONSES_CALLS:
            if item.get("call_id") not in calls:
                raise Rejected(
                    f"No tool call found for function call output with call_id {item.get('call_id')}."
                )
            awaited.discard(item["call_id"])
        elif kind == "message" and "role" in item:
            _check_parts(item, index)
        _check_reasoning(items, index)
    if awaited:
        raise Rejected(f"No tool output found for function call {min(awaited)}.")


def _check_parts(message, index):
    wrong = ("text", "input_text" if message["role"] == "assistant" else "output_text")
    for part in message["content"] if isinstance(message["content"], list) else []:
        if part["type"] in wrong:
            raise Rejected(f"Invalid value: '{part['type']}' in 'input[{index}]'.", code="invalid_value")


def _check_reasoning(items, index):
    item = items[index]
    item_id, kind = item.get("id") or "", item.get("type", "message")
    if kind == "reasoning":
        if item.get("summary") is None:
            raise Rejected(f"Missing required parameter: 'input[{index}].summary'.")
        following = items[index + 1] if index + 1 < len(items) else {"role": "user"}
        is_output = following.get("type", "").endswith("_output")
        if following.get("role", "assistant") != "assistant" or is_output:
            raise Rejected(
                f"Item '{item_id}' of type 'reasoning' was provided without its required following item."
            )
    tied = re.search(r"_(rs_\w+)$", item_id)
    if tied and (not index or items[index - 1].get("id") != tied[1]):
        raise Rejected(
            f"Item '{item_id}' of type '{kind}' was provided without its required 'reasoning' item: "
            f"'{tied[1]}'."
        )
