"""Context compaction for LLM agents.

session = Client().session("ticket-42")
claude = session.wrap(anthropic.Anthropic())
"""

from compactd.async_client import AsyncClient, AsyncPrepared, AsyncSession
from compactd.client import Client, Prepared, Session
from compactd.errors import (
    CannotUndo,
    CompactdError,
    ContextOverflow,
    InvalidPolicy,
    InvalidRequest,
    InvalidSetting,
    LimitExceeded,
    NotOverflow,
    Unavailable,
    UnknownHandle,
    UnsupportedVersion,
)
from compactd.policy import Policy
from compactd.report import Hit, Removal, Report

__all__ = [
    "AsyncClient",
    "AsyncPrepared",
    "AsyncSession",
    "CannotUndo",
    "Client",
    "CompactdError",
    "ContextOverflow",
    "Hit",
    "InvalidPolicy",
    "InvalidRequest",
    "InvalidSetting",
    "LimitExceeded",
    "NotOverflow",
    "Policy",
    "Prepared",
    "Removal",
    "Report",
    "Session",
    "Unavailable",
    "UnknownHandle",
    "UnsupportedVersion",
]
