"""The rules of Anthropic Messages."""

import re

from tests.standin.rules.common import Rejected, blocks, nested
from tests.standin.rules.thinking import THINKING, check_thinking

SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
PREFILL_MODELS = re.compile(r"claude-(3|\w+-4(?!-[6-9](?!\d)))")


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
        check_thinking(request)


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
