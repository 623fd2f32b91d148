"""Makes a summarizer from a name or from a callable."""

import inspect
from collections.abc import Awaitable, Callable

from anyio import to_thread

from compactd.errors import InvalidSetting
from compactd_service.tokens import count
from compactd_workers.summarizers.base import (
    DEFAULT_TIMEOUT,
    Completion,
    Summarizer,
    SummaryFailed,
    Usage,
    guarded_call,
)

SummaryFunction = Callable[[str], str | Awaitable[str]]


def parse_name(name: str) -> tuple[str, str]:
    """The provider and the model."""
    provider, _, model = (part.strip() for part in name.partition(":"))
    if provider not in ("anthropic", "openai") or not (model and model.isprintable()):
        raise InvalidSetting(f"a summarizer is named anthropic:MODEL or openai:MODEL, not {name!r:.80}")
    return provider, model


def summarizer_named(name: str, *, window: int | None = None, timeout: float = DEFAULT_TIMEOUT) -> Summarizer:
    """`anthropic:MODEL` or `openai:MODEL`, configured by that SDK's usual variables."""
    provider, model = parse_name(name)
    try:
        if provider == "anthropic":
            from compactd_workers.summarizers.anthropic import AnthropicSummarizer

            return AnthropicSummarizer(model, window=window, timeout=timeout)
        from compactd_workers.summarizers.openai import OpenAISummarizer

        return OpenAISummarizer(model, window=window, timeout=timeout)
    except ImportError as error:
        raise InvalidSetting(
            f"the summarizer {name} needs the {provider} package, which compactd[server] installs"
        ) from error


def from_callable(
    function: SummaryFunction, *, window: int = 100_000, timeout: float = DEFAULT_TIMEOUT
) -> Summarizer:
    """`function` takes a prompt and returns its summary. It may be async; if not, it runs in a thread."""
    return _CallableSummarizer(function, window, timeout)


class _CallableSummarizer:
    def __init__(self, function: SummaryFunction, window: int, timeout: float) -> None:
        self.name = f"callable:{getattr(function, '__qualname__', type(function).__qualname__)}"
        self.window = window
        self._function = function
        self._timeout = timeout

    async def complete(self, system: str, prompt: str, max_tokens: int) -> Completion:
        prompt = f"{system}\n\n{prompt}"
        with guarded_call(self._timeout):
            # An async function only makes its coroutine in the thread, so one path serves both kinds.
            result = await to_thread.run_sync(self._function, prompt, abandon_on_cancel=True)
            text: object = await result if inspect.isawaitable(result) else result
        if not isinstance(text, str):
            raise SummaryFailed(f"the summarizer returned {type(text).__name__}, not str", permanent=True)
        return Completion(text, True, Usage(uncached=count(prompt), output=count(text)))

    async def aclose(self) -> None:
        """Whatever the callable holds is its owner's to close."""
