"""Signs Claude's thinking for the prefix that it was made from, and checks that it still has it."""

import re

import xxhash

from tests.standin.rules.common import Rejected, blocks, canonical

THINKING = ("thinking", "redacted_thinking")
UNBOUND_MODELS = re.compile(r"claude-(3|\w+-4|(opus|sonnet|fable|mythos)-5(?!-\d(?!\d)))")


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


def check_thinking(request):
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
