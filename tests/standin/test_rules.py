import pytest

from tests.standin.rules import Rejected, check_anthropic, check_chat, check_responses, sign_thinking

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
WAIT = [{"type": "wait_20261101", "name": "wait"}]
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]}
DOCUMENT = {"type": "document", "title": "A", "source": {"type": "text", "data": "x"}}


def text(words="hi", **more):
    return {"type": "text", "text": words, **more}


def use(id, **more):
    return {"type": "tool_use", "id": id, "name": "read", "input": {}, **more}


def result(id, content="ok", **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def user(*content):
    return {"role": "user", "content": list(content) or "hi"}


def assistant(*content):
    return {"role": "assistant", "content": list(content) or "hi"}


def cites(**citation):
    return assistant(text(citations=[{"type": "char_location", **citation}]))


def claude(*messages, **more):
    return {"model": "claude-opus-5-6", "messages": list(messages), **more}


SYSTEM = {"role": "system", "content": "Be brief."}
WEB_CITATION = cites(type="web_search_result_location", url="u")


@pytest.mark.parametrize(
    "request_",
    [
        claude(user(), assistant(use("a"), use("b")), user(result("b")), user(result("a", ""), text())),
        claude(user(), SYSTEM, assistant(), user(), SYSTEM),
        claude(user(), assistant(SEARCH, use("a")), user(result("a")), assistant(FOUND), user()),
        claude(user(), assistant(SEARCH, FOUND), WEB_CITATION, user()),
        claude(user(DOCUMENT), cites(document_index=0, document_title="A"), user()),
        claude(user(text(**HOUR), text(**MARK), {"type": "novel"}), **MARK),
        claude(user(), assistant(), model="claude-haiku-4-5"),
        claude(
            *(user(), assistant(use("a")), user(result("a", status="running"))),
            *(assistant(), user(result("a", status="completed"))),
            tools=WAIT,
        ),
    ],
)
def test_valid_anthropic_requests_pass(request_):
    check_anthropic(request_)


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (claude(), "at least one message"),
        (claude(assistant(), user()), "first message"),
        (claude(SYSTEM, user()), "first message"),
        (claude(user(), assistant(), SYSTEM), "must follow"),
        (claude(user(), SYSTEM, user()), "must precede"),
        (claude(user(), assistant()), "prefill"),
        (claude(user(text(""))), "must be non-empty"),
        (claude(user(text(" \n"))), "non-whitespace"),
        (claude(user(), {"role": "assistant", "content": []}, user()), "non-empty content"),
        (claude(user(), assistant(use("a")), user(result("a", [text("")]))), "must be non-empty"),
        (claude(user(), assistant(DOCUMENT), user()), "cannot be in"),
        (claude(user(), assistant(use("a")), user()), "ids were found without"),
        (claude(user(), assistant(use("a")), user(text(), result("a"))), "ids were found without"),
        (claude(user(result("a"))), "unexpected `tool_use_id`"),
        (claude(user(), assistant(use("a")), user(result("a"), result("a"))), "single result"),
        (claude(user(), *[assistant(use("a")), user(result("a"))] * 2), "must be unique"),
        (claude(user(), assistant(use("a")), user(result("a")), assistant(), user(result("a"))), "unexp"),
        (claude(user(), assistant(use("a")), user(result("a", status="running"))), "wait_20261101"),
        (claude(user(), assistant(use("a")), user(result("a", status="failed", is_error=True))), "together"),
        (claude(user(), assistant(use("a", toolset_name="browser")), user(result("a"))), "toolset_name"),
        (claude(user(), assistant(SEARCH), user()), "without a corresponding"),
        (claude(user(), assistant(FOUND), user()), "unexpected `tool_use_id`"),
        (claude(user(*[text(**MARK)] * 4), **MARK), "maximum of 4"),
        (claude(user(text(**MARK), text(**HOUR))), "must not come after"),
        (claude(user(), assistant({"type": "thinking", **MARK}), user()), "thinking.cache_control"),
        (claude(user(), WEB_CITATION, user()), "Could not find search result"),
        (claude(user(), cites(search_result_index=0), user()), "Could not find search result"),
        (claude(user(DOCUMENT), cites(document_index=0, document_title="B"), user()), "find document"),
        (claude(user({"type": "tool_reference", "tool_name": "gone"})), "not found"),
        (claude(user(), assistant({"type": "thinking", "signature": "x"}), user()), r"block\.$"),
    ],
)
def test_invalid_anthropic_requests_are_rejected(request_, complaint):
    with pytest.raises(Rejected, match=complaint):
        check_anthropic(request_)


def think(request, parts=1):
    thoughts = [
        {"type": "thinking", "thinking": "", "signature": sign_thinking(request, part, parts)}
        for part in range(parts)
    ]
    request["messages"] += [assistant(*thoughts, text()), user()]


@pytest.fixture
def thoughtful():
    request = claude(user(), system="Be brief.")
    for _ in range(3):
        think(request)
    return request


@pytest.mark.parametrize("omitted", [[], [1], [5], [1, 3], [1, 5], [1, 3, 5]])
def test_the_oldest_and_newest_thinking_may_be_omitted(thoughtful, omitted):
    for index in omitted:
        del thoughtful["messages"][index]["content"][0]
    think(thoughtful)
    check_anthropic(thoughtful)


@pytest.mark.parametrize(
    "edit",
    [
        lambda request: request["messages"][3]["content"].pop(0),
        lambda request: request["messages"][2].update(content="edited"),
        lambda request: request["messages"].insert(0, user()),
        lambda request: request.update(system="Be long."),
        lambda request: request.update(tools=[{"name": "read"}]),
    ],
)
def test_an_edit_unbinds_later_thinking_on_bound_models_only(thoughtful, edit):
    edit(thoughtful)
    with pytest.raises(Rejected, match="bound to a different conversation"):
        check_anthropic(thoughtful)
    check_anthropic(thoughtful | {"model": "claude-opus-5"})


def test_cache_marks_and_a_block_for_a_string_are_no_edit(thoughtful):
    thoughtful["messages"][0] = user(text(**MARK))
    check_anthropic(thoughtful)


def test_omitted_thinking_may_not_return(thoughtful):
    omitted = thoughtful["messages"][5]["content"].pop(0)
    think(thoughtful)
    thoughtful["messages"][5]["content"].insert(0, omitted)
    with pytest.raises(Rejected, match="bound to a different conversation"):
        check_anthropic(thoughtful)


def test_adjacent_thinking_goes_together(thoughtful):
    think(thoughtful, parts=2)
    check_anthropic(thoughtful)
    del thoughtful["messages"][-2]["content"][1]
    with pytest.raises(Rejected, match="cannot be modified"):
        check_anthropic(thoughtful)


CALLS = {"role": "assistant", "tool_calls": [{"id": "a"}]}
ANSWER = {"role": "tool", "tool_call_id": "a", "content": "ok"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
CALL = {"type": "function_call", "id": "fc_1_rs_1", "call_id": "a"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "ok"}


def test_valid_openai_requests_pass():
    check_chat({"messages": [user(), CALLS, ANSWER, user()]})
    check_responses({"input": [user(), REASONING, CALL, OUTPUT, {"type": "novel"}]})


@pytest.mark.parametrize(
    ("check", "history", "complaint"),
    [
        (check_chat, [user(), CALLS], "must be followed by tool messages"),
        (check_chat, [user(), CALLS, user(), ANSWER], "must be followed by tool messages"),
        (check_chat, [user(), ANSWER], "must be a response to a preceeding"),
        (check_chat, [user(), {"role": "assistant"}], "got null"),
        (check_responses, [user(), REASONING, CALL], "No tool output found"),
        (check_responses, [user(), OUTPUT], "No tool call found"),
        (check_responses, [user(), REASONING, user()], "required following item"),
        (check_responses, [user(), CALL, OUTPUT], "required 'reasoning' item"),
        (check_responses, [user(), REASONING | {"summary": None}, CALL, OUTPUT], "summary"),
        (check_responses, [user(), *[REASONING, CALL, OUTPUT] * 2], "Duplicate item"),
        (check_responses, [user(text())], "Invalid value"),
    ],
)
def test_invalid_openai_requests_are_rejected(check, history, complaint):
    with pytest.raises(Rejected, match=complaint):
        check({"messages": history, "input": history})
