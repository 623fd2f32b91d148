"""Decides whether what a model wrote may stand in for the history."""

import re

from compactd_service.engine.redact import redact
from compactd_service.tokens import count
from compactd_workers.summarizers.base import Completion, SummaryFailed

_UNFINISHED = {
    "refusal": "the summarizer refused",
    "tool": "the summarizer called a tool",
    "window": "the summarizer ran out of window",
}
_TOOL_SYNTAX = re.compile(
    r"^[ \t]{0,8}(?:<(?:\w{1,12}:)?(?:function_calls|function=|invoke |tool_call|tool_use)"
    r"|<[|｜](?:tool|python_tag|channel)|\[TOOL_CALLS\])"
    r"|\A(?:```\w{0,12}\s{1,8})?[\[{\s]{1,16}\"(?:name|tool|tool_calls|function|type)\"\s{0,8}:",
    re.MULTILINE,
)
_DECLINES = re.compile(
    r"(?:I['’]m sorry|I am sorry|Sorry|I apologi[sz]e|I (?:can['’]t|cannot|won['’]t)"
    r"|I(?:['’]m| am) (?:unable|not able))\b"
)
_COMPLAINS = re.compile(
    r"nothing (?:\w+ ){0,3}to summari[sz]e"
    r"|\bno (?:\w+ ){0,2}(?:conversation|transcript|record|content|text|messages|history) "
    r"(?:\w+ ){0,3}(?:to summari[sz]e|provided|given|included)"
    r"|(?:conversation|transcript|record) (?:\w+ ){0,2}(?:is|was|be) (?:empty|missing)"
    r"|(?:please|could you) (?:provide|share|paste)|(?:don['’]t|do not) see (?:any|a|the)\b",
    re.IGNORECASE,
)
_LONGEST_COMPLAINT = 500
_HEADINGS = re.compile(r"\b(?:Topic|Done|Decided|Files|Open errors|State|None|N/A)\b", re.IGNORECASE)
_WORD = re.compile(r"\w")


def accepted_summary(completion: Completion, source_tokens: int) -> str:
    """The summary, redacted, if it finished, says something and is smaller than its source."""
    if not completion.finished:
        reason = _UNFINISHED.get(completion.stop, "the summary was cut off")
        raise SummaryFailed(reason, permanent=True, too_long=completion.stop == "window")
    text = completion.text.encode(errors="replace").decode().strip()
    if text.startswith("<think>"):  # local servers may leave a model's thinking in its text
        text = text.partition("</think>")[2].strip()
    text = redact(text)
    if fault := _fault(text, source_tokens):
        raise SummaryFailed(fault, permanent=True)
    return text


def _fault(text: str, source_tokens: int) -> str | None:
    if not _WORD.search(_HEADINGS.sub("", text)):
        return "the summary is empty"
    if _TOOL_SYNTAX.search(text):
        return "the summarizer wrote a tool call"
    if _DECLINES.match(text):
        return _UNFINISHED["refusal"]
    # A real summary may well record that some transcript was empty.
    if len(text) < _LONGEST_COMPLAINT and "Done" not in text and _COMPLAINS.search(text):
        return "the summarizer found nothing to summarize"
    if count(text) >= source_tokens:
        return "the summary is no smaller than its source"
    return None
