"""The providers' structural rules, as pure functions over plain JSON. They share no code with compactd.

Each check raises `Rejected` with the provider's status, and with its wording where that is on record.
"""

import re

import msgspec
import xxhash

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
UNBOUND_MODELS = re.compile(r"claude-(3|\w+-4|(opus|sonnet|fable|mythos)-5(?!-\d(?!\d)))")
PREFILL_MODELS = re.compile(r"claude-(3|\w+-4(?!-[6-9](?!\d)))")
RESPONSES_CALLS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
)


class Rejected(Exception):
    def __init__(self, message, status=400, type="invalid_request_error", code=None):
        super().__init__(message)
        self.message, self.status, self.type, self.code = message, status, type, code


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def canonical(block):
    """A block's bytes, less what is no edit: cache marks, nulls, key order, a string for one text block."""
    return msgspec.json.encode(_essence(block), order="sorted")


def _essence(block):
    kept = {key: value for key, value in block.items() if key != "cache_control" and value is not None}
    if kept.get("type") == "tool_result":
        kept["content"] = [_essence(inner) for inner in blocks(kept.get("content"))]
    return kept


def nested(block):
    """The block, and the blocks inside it if it is a tool result."""
    return [block, *blocks(block.get("content"))] if block["type"] == "tool_result" else [block]


# Anthropic


def check_anthropic(request, *, signatures=True):
    """`signatures=False` is for recorded sessions, whose thinking was not signed by `sign_thinking`."""
    turns = _turns(request)
    _check_roles(request, turns)
    _check_content(request)
    _check_pairing(request, turns)
    _check_server_calls(turns)
    _check_cache_marks(request)
    _check_citations(turns)
    _check_tool_references(request, turns)
    if signatures:
        _check_thinking(request)


def _turns(request):
    """(role, blocks) pairs with same-role neighbours merged, which is how the API numbers messages."""
    if not request.get("messages"):
        raise Rejected("messages: at least one message is required")
    if len(request["messages"]) > 100_000:
        raise Rejected("messages: at most 100000 messages are allowed")
    turns = []
    for index, message in enumerate(request["messages"]):
        if message.get("role") not in ("user", "assistant", "system"):
            raise Rejected(f'messages.{index}: Unexpected role "{message.get("role")}"')
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(blocks(message.get("content")))
    return turns


def _is_server_result(block):
    return block["type"].endswith("_tool_result")


def _check_roles(request, turns):
    role, content = turns[0]
    if role != "user" and not (role == "assistant" and content and content[0]["type"] == "compaction"):
        raise Rejected('messages: first message must use the "user" role')
    for index, (role, _) in enumerate(turns):
        if role != "system":
            continue
        before, content = turns[index - 1]
        if before != "user" and not (content and _is_server_result(content[-1])):
            raise Rejected(f"messages.{index}: role 'system' must follow a 'user' message")
        if index + 1 < len(turns) and turns[index + 1][0] != "assistant":
            raise Rejected(f"messages.{index}: role 'system' must precede an 'assistant' message or end")
    role, content = turns[-1]
    paused = any(block["type"] in SERVER_CALLS or block["type"] == "compaction" for block in content)
    if role == "assistant" and not paused and not PREFILL_MODELS.search(request.get("model", "")):
        raise Rejected(
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message."
        )


def _check_content(request):
    misplaced = {
        "user": {"tool_use", *THINKING, *SERVER_CALLS},
        "assistant": {"tool_result", "document", "image"},
        "system": {"tool_use", "tool_result", "document", "image", *THINKING},
    }
    messages, images = request["messages"], 0
    for index, message in enumerate(messages):
        role = message["role"]
        may_be_empty = "output_config" in message or (role == "assistant" and index == len(messages) - 1)
        if not message.get("content"):
            if may_be_empty:
                continue
            raise Rejected(
                f"messages.{index}: all messages must have non-empty content "
                "except for the optional final assistant message"
            )
        for block in blocks(message["content"]):
            if block["type"] in misplaced[role]:
                raise Rejected(f"messages.{index}: `{block['type']}` blocks cannot be in `{role}` messages")
            if role == "user" and block["type"] == "text" and block.get("citations"):
                raise Rejected(f"messages.{index}: `citations` cannot be set on text in `user` messages")
            if block["type"] == "tool_use" and not isinstance(block.get("input"), dict):
                raise Rejected(f"messages.{index}: tool_use.input: Input should be a valid dictionary")
            # A result may be a blank string, but may not hold a blank text block.
            for inner in [block] if isinstance(block.get("content"), str) else nested(block):
                images += inner["type"] == "image"
                if inner["type"] == "text" and not inner["text"]:
                    raise Rejected("messages: text content blocks must be non-empty")
                if inner["type"] == "text" and inner["text"].isspace():
                    raise Rejected("messages: text content blocks must contain non-whitespace text")
    if images > 600:
        raise Rejected(f"Too much media: {images} images > 600")


def _check_pairing(request, turns):
    can_wait = any(tool.get("type") == "wait_20261101" for tool in request.get("tools") or [])
    calls, awaited, running = {}, set(), set()
    for index, (role, content) in enumerate(turns):
        leading, answered = True, set()
        for position, block in enumerate(content if role == "user" else []):
            if block["type"] != "tool_result":
                leading = False
                continue
            call_id, where = block["tool_use_id"], f"messages.{index}.content.{position}"
            if call_id in answered and call_id not in running:
                raise Rejected(f"{where}: each tool_use must have a single result. Found multiple: {call_id}")
            if call_id not in awaited and call_id not in running:
                raise Rejected(
                    f"{where}: unexpected `tool_use_id` found in `tool_result` blocks: {call_id}. Each "
                    "`tool_result` block must have a corresponding `tool_use` block in the previous message."
                )
            _check_result(block, calls[call_id], where, can_wait)
            answered.add(call_id)
            if leading:
                awaited.discard(call_id)
            (running.add if block.get("status") == "running" else running.discard)(call_id)
        if awaited:
            raise _unanswered(index - 1, awaited)
        for position, block in enumerate(content):
            if block["type"] == "tool_use" or block["type"] in SERVER_CALLS:
                if block["id"] in calls:
                    raise Rejected(f"messages.{index}.content.{position}: `tool_use` ids must be unique")
                calls[block["id"]] = block
            if block["type"] == "tool_use":
                awaited.add(block["id"])
    if awaited:
        raise _unanswered(len(turns) - 1, awaited)


def _check_result(result, call, where, can_wait):
    if result.get("status") and result.get("is_error") is not None:
        raise Rejected(f"{where}: `status` and `is_error` cannot be sent together")
    if result.get("status") == "running" and not can_wait:
        raise Rejected(f"{where}: a `running` result requires the `wait_20261101` tool")
    if result.get("toolset_name") != call.get("toolset_name"):
        raise Rejected(f"{where}: `toolset_name` must match that of the paired `tool_use`")


def _unanswered(index, ids):
    return Rejected(
        f"messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after: "
        f"{', '.join(sorted(ids))}. Each `tool_use` block must have a corresponding `tool_result` block in "
        "the next message."
    )


def _check_server_calls(turns):
    opened = {}
    for index, (role, content) in enumerate(turns):
        for block in content:
            if block["type"] in SERVER_CALLS:
                opened[block["id"]] = index
            elif _is_server_result(block) and opened.pop(block["tool_use_id"], None) is None:
                raise Rejected(
                    f"messages.{index}: unexpected `tool_use_id` found in `{block['type']}` blocks: "
                    f"{block['tool_use_id']}"
                )
        only_results = all(block["type"] == "tool_result" for block in content)
        # Code execution stays open for as long as it keeps calling the client's tools.
        calls_on = any(block["type"] == "tool_use" for block in content)
        for call_id, since in opened.items():
            if since < index and not (only_results if role == "user" else calls_on):
                raise Rejected(
                    f"messages.{since}: server tool use with id `{call_id}` was found without a "
                    "corresponding tool result block"
                )


def _check_cache_marks(request):
    content = [inner for m in request["messages"] for b in blocks(m.get("content")) for inner in nested(b)]
    places = [*(request.get("tools") or []), *blocks(request.get("system")), *content, request]
    marked = [place for place in places if place.get("cache_control")]
    if len(marked) > 4:
        raise Rejected(f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}.")
    for block in marked:
        if block.get("type") in THINKING:
            raise Rejected(f"{block['type']}.cache_control: Extra inputs are not permitted")
        if block.get("type") == "text" and not block["text"]:
            raise Rejected("cache_control cannot be set for empty text blocks")
    lifetimes = [block["cache_control"].get("ttl", "5m") for block in marked]
    if lifetimes != sorted(lifetimes):
        raise Rejected("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block")


def _check_citations(turns):
    sources, web_pages = {"document": [], "search_result": []}, set()
    for index, (_, content) in enumerate(turns):
        for block in (inner for outer in content for inner in nested(outer)):
            found = block.get("content")
            if block["type"] in sources:
                sources[block["type"]].append(block)
            elif block["type"] == "web_fetch_tool_result" and "content" in found:
                sources["document"].append(found["content"])
            elif block["type"] == "web_search_tool_result" and isinstance(found, list):
                web_pages.update(page["url"] for page in found)
            elif block["type"] == "text":
                for citation in block.get("citations") or []:
                    _check_citation(citation, sources, web_pages, f"messages.{index}")


def _check_citation(citation, sources, web_pages, where):
    if citation["type"] == "web_search_result_location":
        if citation["url"] not in web_pages:
            raise Rejected(f"{where}: Could not find search result for citation index.")
    elif "search_result_index" in citation:
        cited = sources["search_result"][citation["search_result_index"] :][:1]
        if not cited or citation.get("source") not in (None, cited[0].get("source")):
            raise Rejected(f"{where}: Could not find search result for citation index.")
    elif "document_index" in citation:
        cited = sources["document"][citation["document_index"] :][:1]
        if not cited or citation.get("document_title") not in (None, cited[0].get("title")):
            raise Rejected(f"{where}: Could not find document for citation index.")


def _check_tool_references(request, turns):
    defined = {tool.get("name") for tool in request.get("tools") or []}
    for block in (inner for _, content in turns for outer in content for inner in nested(outer)):
        tool = block.get("tool") if block["type"] in ("tool_addition", "tool_removal") else block
        if "definition" in tool:
            defined.add(tool["definition"].get("name"))
        name = tool.get("tool_name", tool.get("name"))
        if tool.get("type") == "tool_reference" and name not in defined:
            raise Rejected(f"Tool reference '{name}' not found in tools", code="tool_reference_unresolved")


# Thinking


def sign_thinking(request, part=0, of=1):
    """The signature of a thinking block that answers `request`: number `part` among `of` adjacent ones."""
    prefix, predecessor = _preamble(request), "first"
    for message in request["messages"]:
        for block in blocks(message.get("content")):
            if block["type"] in THINKING:
                predecessor = _link(_signature(block))
            else:
                prefix.update(message["role"].encode() + canonical(block))
    return f"standin.{prefix.hexdigest()}.{predecessor}.{part}.{of}"


def _signature(block):
    return block.get("signature", block.get("data")) or ""


def _link(signature):
    """The same for all the blocks of one reply."""
    return xxhash.xxh3_64_hexdigest(signature.rsplit(".", 2)[0].encode())


def _preamble(request):
    tools = sorted(canonical(tool) for tool in request.get("tools") or [] if not tool.get("defer_loading"))
    return xxhash.xxh3_64(b"".join([*tools, *map(canonical, blocks(request.get("system")))]))


def _check_thinking(request):
    thinking = request.get("thinking") or {}
    drops = (thinking.get("block_binding") or {}).get("prefix_mismatch_behavior") == "drop_block"
    if drops and thinking.get("type") in ("disabled", "between_tools"):
        raise Rejected(f"thinking.block_binding cannot be used with `{thinking['type']}` thinking")
    bound = not drops and not UNBOUND_MODELS.search(request.get("model", ""))
    prefix, last, role, starts = _preamble(request), None, None, set()
    for index, message in enumerate(request["messages"]):
        if message["role"] != role:
            role, starts = message["role"], set()
        content = blocks(message.get("content"))
        signatures = {_signature(block) for block in content if block["type"] in THINKING}
        for position, block in enumerate(content):
            starts.add(prefix.hexdigest())
            if block["type"] not in THINKING:
                prefix.update(role.encode() + canonical(block))
                continue
            invalid = f"messages.{index}.content.{position}: Invalid `signature` in `thinking` block."
            signed = re.fullmatch(r"(standin\.(\w+)\.(\w+))\.\d+\.(\d+)", _signature(block))
            if not signed:
                raise Rejected(invalid)
            reply, signed_prefix, predecessor, parts = signed.groups()
            if any(f"{reply}.{part}.{parts}" not in signatures for part in range(int(parts))):
                raise Rejected(
                    f"messages.{index}.content.{position}: `thinking` or `redacted_thinking` blocks in the "
                    "latest assistant message cannot be modified."
                )
            link = _link(signed.string)
            if bound and (signed_prefix not in starts or last not in (None, predecessor, link)):
                raise Rejected(f"{invalid} The block is bound to a different conversation.")
            last = link


# OpenAI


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
