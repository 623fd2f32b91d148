"""Each provider's JSON, behind one small interface."""

from compactd.policy import FormatName
from compactd_service.formats.anthropic import Anthropic
from compactd_service.formats.base import Format
from compactd_service.formats.chat import Chat
from compactd_service.formats.responses import Responses

FORMATS: dict[FormatName, Format] = {"anthropic": Anthropic(), "chat": Chat(), "responses": Responses()}
