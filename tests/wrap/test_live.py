"""Against the providers' real APIs, at a small cost. Set COMPACTD_LIVE_TESTS=1 and a provider's key."""

import json
import os

import anthropic
import openai
import pytest

from compactd import Policy
from tests.wrap.agents import STEPS

FILES = 20
TASK = (
    f"Read part_1.py to part_{FILES}.py with the read tool, in order, one call per reply. "
    "Then reply with the code word, which is PELICAN."
)


@pytest.mark.skipif(os.environ.get("COMPACTD_LIVE_TESTS") != "1", reason="set COMPACTD_LIVE_TESTS=1")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("key", "sdk", "api"),
    [
        ("ANTHROPIC_API_KEY", anthropic.Anthropic, "messages"),
        ("OPENAI_API_KEY", openai.OpenAI, "chat"),
        ("OPENAI_API_KEY", openai.OpenAI, "responses"),
    ],
)
async def test_a_live_model_finishes_its_task_across_rewrites(client, reports, key, sdk, api, stream):
    if not os.environ.get(key):
        pytest.skip(f"set {key}")
    history = [{"role": "user", "content": TASK}]
    with sdk() as plain:
        wrapped = client.session("live", Policy(ceiling=5_000)).wrap(plain)
        for _ in range(2 * FILES):
            if not await STEPS[api](wrapped, history, stream):
                break
    assert "PELICAN" in json.dumps(history[-1], default=str)
    assert any(report.rewritten for report in reports)
    assert not any(report.reason in ("overflow", "thinking") for report in reports)
