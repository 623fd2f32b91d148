"""Rare things that real histories hold. Each takes a conversation, a serial number and a way to send it."""


def an_empty_reply(talk, serial, send):
    empty = {"type": "reasoning", "id": f"rs_empty{serial}", "summary": []}
    talk.messages.append(empty if talk.format == "responses" else {"role": "assistant", "content": []})
    talk.say(f"Rule {serial}: say something.")


def an_empty_message(talk, serial, send):
    talk.reply("Shall I go on?")
    talk.say("")


def a_result_without_a_call(talk, serial, send):
    talk.step(3).results({f"lost_{serial}": "Output of a call that nobody made."})


def a_repeated_call_id(talk, serial, send):
    (id,) = talk.reply("", ("shell", {"command": "date"}))
    reply = talk.messages[-1]
    if talk.format == "responses":
        reply["call_id"] = "same"
    else:
        (reply.get("tool_calls") or reply["content"])[-1]["id"] = "same"
    talk.results({"same": f"It is {id}."})


def a_system_message(talk, serial, send):
    talk.step(3).messages.append({"role": "system", "content": f"Mode {serial % 2} is on."})


def a_protected_tool(talk, serial, send):
    talk.use("skill", {"name": "review"}, "Review with care.")


def an_unknown_block(talk, serial, send):
    talk.reply("Go on?")
    talk.messages.append({"role": "user", "content": [{"type": "hologram", "serial": serial}], "extra": 1})


def a_search_that_is_cited_later(talk, serial, send):
    if talk.format != "anthropic":
        return talk.step(3)
    page = {"type": "web_search_result", "url": f"https://{serial}.example", "title": "Parsers"}
    citation = {"type": "web_search_result_location", "url": page["url"], "cited_text": "Parsers"}
    (id,) = talk.reply("", ("shell", {"command": "date"}))
    talk.messages[-1]["content"].append({"type": "server_tool_use", "id": f"s{serial}", "input": {}})
    talk.results({id: "Monday."})
    send()
    (id,) = talk.reply("", ("shell", {"command": "true"}))
    found = {"type": "web_search_tool_result", "tool_use_id": f"s{serial}", "content": [page]}
    talk.messages[-1]["content"].insert(1, found)
    talk.results({id: "Fine."})
    send()
    if page["url"] in str(talk.sent):
        talk.step(60).messages[-2]["content"][1]["citations"] = [citation]
    return talk


def a_task_that_ends_later(talk, serial, send):
    if talk.format != "anthropic":
        return talk.step(3)
    talk.use("deploy", {}, "Started.")
    result = talk.messages[-1]["content"][0]
    result["status"] = "running"
    for _ in range(3):
        send()
        talk.step(60)
    talk.messages[-1]["content"].append({**result, "status": "completed", "content": "Deployed."})
    return talk


ODDITIES = [
    an_empty_reply,
    an_empty_message,
    a_result_without_a_call,
    a_repeated_call_id,
    a_system_message,
    a_protected_tool,
    an_unknown_block,
    a_search_that_is_cited_later,
    a_task_that_ends_later,
]
