"""Generated conversations in the three formats, with a provider's part played in process.

talk = Conversation("chat").say("Fix the parser.")
talk.work(30)                           a recording: no compactd was involved
prepared = talk.call(session)           prepared, checked by the provider's rules, and observed
talk.work(30, session)                  each reply answers the view that was really sent
"""

import base64
import copy
import itertools
import json
import random
import re
import struct

from tests.standin import billing, rules

FORMATS = ("anthropic", "chat", "responses")
MODELS = {"anthropic": "claude-opus-5-6", "chat": "gpt-5.5", "responses": "gpt-6-sol"}
_HANDLE = re.compile(r"\b[0-9a-f]{12}(?:[.-]\d+)?\b")
_WORDS = ("parse", "token", "buffer", "stream", "index", "cursor", "frame", "queue", "merge", "split")


def lines(label, count):
    """Text of about twelve tokens a line, which no other label gives."""
    choose = random.Random(label).choices
    return "\n".join(f"{label} line {n}: {' '.join(choose(_WORDS, k=6))}" for n in range(count))


def picture(width=800, height=600, size=100):
    """The base64 of a PNG's header, padded to about `size` bytes."""
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + b"\x08\x02"
    return base64.b64encode(header + bytes(size * 3 // 4)).decode()


def messages_in(request):
    return request.get("messages") or request["input"]


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def text_in(request):
    return "\n".join(strings_in(messages_in(request)))


def handles_in(request):
    """Those that compactd put in the view."""
    return list(dict.fromkeys(_HANDLE.findall(re.sub(r"standin\.\S+", "", text_in(request)))))


def sent_form(request):
    """The messages, less what is no edit to a provider."""
    return [
        (
            rules.canonical({**message, "content": None}),
            [rules.canonical(block) for block in rules.blocks(message.get("content"))],
        )
        for message in messages_in(request)
    ]


def extends(request, earlier):
    before = sent_form(earlier)
    return sent_form(request)[: len(before)] == before


class Conversation:
    def __init__(self, format="anthropic", *, system="You maintain a parser.", thinking=True, **fields):
        self.format, self.system, self.thinking, self.fields = format, system, thinking, fields
        self.messages, self.reports = [], []
        self.sent = None
        """The request that the next reply answers. None stands for the uncompacted one."""
        self.now = None
        self._serials = itertools.count(1)

    def fork(self):
        """A copy that goes its own way. The two never use one id."""
        other = copy.copy(self)
        other.messages, other.reports = self.messages[:], []
        return other

    def request(self, **fields):
        request = {"model": MODELS[self.format]}
        if self.format == "anthropic":
            request |= {"max_tokens": 500, "system": self.system, "messages": self.messages[:]}
        elif self.format == "chat":
            opening = {"role": "system", "content": self.system}
            request |= {"max_completion_tokens": 500, "messages": [opening, *self.messages]}
        else:
            request |= {"max_output_tokens": 500, "instructions": self.system, "input": self.messages[:]}
        return request | self.fields | fields

    # The provider

    def tokens(self, request):
        return billing.positions(self.format, request)[-1].tokens

    def accept(self, prepared):
        """Raises `Rejected` as the provider would, or else reports the usage."""
        rules.CHECKS[self.format](prepared.request)
        self.sent = prepared.request
        self.reports.append(prepared.report)
        name = "prompt_tokens" if self.format == "chat" else "input_tokens"
        prepared.observe({"usage": {name: self.tokens(prepared.request)}})
        return prepared

    def call(self, session, **fields):
        return self.accept(session.prepare(self.request(**fields), now=self.now))

    # Messages

    def say(self, *texts, image=None):
        kind = "input_text" if self.format == "responses" else "text"
        content = [{"type": kind, "text": text} for text in texts] + ([self._image(image)] if image else [])
        self.messages.append(
            {"role": "user", "content": texts[0] if len(content) == 1 and texts else content}
        )
        return self

    def reply(self, text="", *calls):
        """Each call is a tool's name and its input. Returns their ids."""
        serial = next(self._serials)
        made = {f"call_{serial}_{n}": call for n, call in enumerate(calls)}
        self.messages += getattr(self, f"_{self.format}_reply")(serial, text, made)
        self.sent = None
        return list(made)

    def results(self, outputs, *, failed=False, image=None):
        """`outputs` maps ids to texts. Chat's results cannot hold an image, so there one follows them."""
        blocks = []
        for id, text in outputs.items():
            kind = "input_text" if self.format == "responses" else "text"
            content = [{"type": kind, "text": text}, self._image(image)] if image else text
            if self.format == "anthropic":
                blocks.append({"type": "tool_result", "tool_use_id": id, "content": content})
                blocks[-1] |= {"is_error": True} if failed else {}
            elif self.format == "chat":
                self.messages.append({"role": "tool", "tool_call_id": id, "content": text})
            else:
                self.messages.append({"type": "function_call_output", "call_id": id, "output": content})
        if blocks:
            self.messages.append({"role": "user", "content": blocks})
        return self.say(image=image) if image and self.format == "chat" else self

    def use(self, tool, arguments, output, *, text="", **options):
        """One round."""
        (id,) = self.reply(text, (tool, arguments))
        return self.results({id: output}, **options)

    def work(self, rounds, session=None, *, size=25):
        """Rounds of commands with `size` lines of output each. With a session, each is a call through it."""
        for _ in range(rounds):
            if session:
                self.call(session)
            self.step(size)
        return self

    def step(self, size=25):
        serial = next(self._serials)
        output = lines(f"check{serial}", size)
        return self.use("shell", {"command": f"make check{serial}"}, output, text=f"Running check {serial}.")

    def _image(self, data):
        url = f"data:image/png;base64,{data}"
        return {
            "anthropic": {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": data},
            },
            "chat": {"type": "image_url", "image_url": {"url": url}},
            "responses": {"type": "input_image", "image_url": url},
        }[self.format]

    def _anthropic_reply(self, serial, text, calls):
        content = [{"type": "text", "text": text}] if text else []
        if self.thinking:
            signature = rules.sign_thinking(self.sent or self.request())
            content.insert(0, {"type": "thinking", "thinking": f"Thought {serial}.", "signature": signature})
        content += [{"type": "tool_use", "id": id, "name": n, "input": i} for id, (n, i) in calls.items()]
        return [{"role": "assistant", "content": content}]

    def _chat_reply(self, serial, text, calls):
        made = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, (name, arguments) in calls.items()
        ]
        return [{"role": "assistant", "content": text or None} | ({"tool_calls": made} if made else {})]

    def _responses_reply(self, serial, text, calls):
        content = [{"type": "output_text", "text": text}]
        items = [{"type": "message", "role": "assistant", "content": content}] if text else []
        items += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
            for id, (name, arguments) in calls.items()
        ]
        if not self.thinking:
            return items
        items[0]["id"] = f"item_rs_{serial}"
        return [
            {"type": "reasoning", "id": f"rs_{serial}", "summary": [], "encrypted_content": "e" * 200},
            *items,
        ]
