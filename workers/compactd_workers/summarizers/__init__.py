"""Turns transcripts into checked summaries, by a provider's model or any callable."""

from compactd_workers.summarizers.backends import from_callable, summarizer_named
from compactd_workers.summarizers.base import Completion, Summarizer, SummaryFailed, Usage
from compactd_workers.summarizers.breaker import Breaker
from compactd_workers.summarizers.prompts import PROMPT_VERSION
from compactd_workers.summarizers.summarize import (
    OnSpend,
    Saved,
    can_fork,
    summarize_all,
    summarize_by_fork,
    summarize_segment,
)

__all__ = [
    "PROMPT_VERSION",
    "Breaker",
    "Completion",
    "OnSpend",
    "Saved",
    "Summarizer",
    "SummaryFailed",
    "Usage",
    "can_fork",
    "from_callable",
    "summarize_all",
    "summarize_by_fork",
    "summarize_segment",
    "summarizer_named",
]
