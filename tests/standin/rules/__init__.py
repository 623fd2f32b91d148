"""The providers' structural rules, as pure functions over plain JSON. They share no code with compactd.

Each check raises `Rejected` with the provider's status, and with its wording where that is on record.
"""

from tests.standin.rules.anthropic import check_anthropic
from tests.standin.rules.common import Rejected, blocks, canonical, nested
from tests.standin.rules.openai import check_chat, check_responses
from tests.standin.rules.thinking import THINKING, sign_thinking

CHECKS = {"anthropic": check_anthropic, "chat": check_chat, "responses": check_responses}

__all__ = [
    "CHECKS",
    "THINKING",
    "Rejected",
    "blocks",
    "canonical",
    "check_anthropic",
    "check_chat",
    "check_responses",
    "nested",
    "sign_thinking",
]
