"""Counts tokens as o200k_base does: exactly once its vocabulary has loaded, by estimate until then."""

import logging
import os
import threading
import time
from collections.abc import Callable
from math import ceil
from operator import mul

logger = logging.getLogger(__name__)

_COUNTED_SAMPLES = 100, 2_000
_ESTIMATED_SAMPLES = 200, 160
"""How many samples stand for a longer text, and the characters in each."""
_FIRST_RETRY_SECONDS = 30
_LONGEST_RETRY_SECONDS = 3_600

# The estimate sorts each character into a class by the first byte of its UTF-8.
_CLASS_RANGES = (
    (0x00, 0x7F, "."),
    (0x09, 0x09, " "),
    (0x0A, 0x0A, "n"),
    (0x0D, 0x0D, " "),
    (0x20, 0x20, " "),
    (0x30, 0x39, "0"),
    (0x41, 0x5A, "A"),
    (0x61, 0x7A, "a"),
    (0xC0, 0xCD, "L"),  # accented Latin
    (0xCE, 0xDF, "C"),  # Greek, Cyrillic, Hebrew, Arabic
    (0xE0, 0xE0, "I"),  # Indic scripts, Thai
    (0xE1, 0xE1, "V"),  # Georgian, Vietnamese
    (0xE2, 0xE2, "S"),  # punctuation, arrows, boxes
    (0xE3, 0xE3, "K"),  # kana
    (0xE4, 0xEF, "H"),  # Han
    (0xEA, 0xED, "G"),  # Hangul
    (0xF0, 0xFF, "E"),  # emoji
)
_CLASS_OF = {byte: ord(name) for first, last, name in _CLASS_RANGES for byte in range(first, last + 1)}
_CLASSES = bytes(_CLASS_OF.get(byte, 0) for byte in range(256))
_CONTINUATIONS = bytes(range(0x80, 0xC0))

# Tokens for each class, more where a change of class starts a token and fewer where a run merges.
# Fitted by least squares on agents' transcripts, eighteen languages and encoded data.
_ASCII_WEIGHTS = {
    b"a": 0.18,
    b"A": 0.36,
    b"0": 2.08,
    b".": 0.12,
    b"n": 0.36,
    b" ": 0.16,
    b"000": -1.89,
    b"a.": 0.7,
    b"00": -2.38,
    b" .": 0.84,
    b"0A": 2.38,
    b" 0": 0.91,
}
_OTHER_WEIGHTS = {
    b"L": 1.3,
    b"C": 0.33,
    b"I": 0.39,
    b"V": 0.37,
    b"S": 0.19,
    b"K": 0.72,
    b"H": 0.92,
    b"G": 0.75,
    b"E": 2.08,
}


class _Vocabulary:
    def __init__(self) -> None:
        self.encode: Callable[[str], list[int]] | None = None
        self._lock = threading.Lock()
        self._loader: threading.Thread | None = None
        self._failures = 0
        self._retry_at = 0.0
        self._forked_while_loading = False

    def load(self, wait: float) -> bool:
        if self.encode is None:
            with self._lock:
                if self._loader is None and self.encode is None and time.monotonic() >= self._retry_at:
                    self._loader = threading.Thread(target=self._run, name="compactd-vocabulary", daemon=True)
                    self._loader.start()
                loader = self._loader
            if loader and wait > 0:
                loader.join(wait)
        return self.encode is not None

    def after_fork(self) -> None:
        self._forked_while_loading |= self._loader is not None
        self._lock, self._loader = threading.Lock(), None

    def _run(self) -> None:
        try:
            import tiktoken
            from tiktoken_ext.openai_public import o200k_base  # type: ignore[import-untyped]

            # The parent's thread would hold the lock of tiktoken's registry for good.
            if self._forked_while_loading:
                self.encode = tiktoken.Encoding(**o200k_base()).encode_ordinary
            else:
                self.encode = tiktoken.get_encoding("o200k_base").encode_ordinary
        except Exception as error:
            if not self._failures:
                logger.warning(
                    "tiktoken could not load its vocabulary (%s), so token counts are estimates. "
                    "On a host with no way out, set TIKTOKEN_CACHE_DIR to a folder that holds o200k_base.",
                    type(error).__name__,
                )
            pause = min(_FIRST_RETRY_SECONDS * 2**self._failures, _LONGEST_RETRY_SECONDS)
            self._retry_at = time.monotonic() + pause
            self._failures += 1
        finally:
            with self._lock:
                self._loader = None


_vocabulary = _Vocabulary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_vocabulary.after_fork)


def load_vocabulary(wait: float = 0) -> bool:
    """Starts loading in the background, waits up to `wait` seconds, and says whether counts are exact."""
    return _vocabulary.load(wait)


def count(text: str) -> int:
    """Tokens in `text`. Never loads or waits, and takes a bounded time however long the text is."""
    encode = _vocabulary.encode
    if encode is None:
        return estimate(text)
    return _sampled(text, lambda sample: len(encode(sample)), *_COUNTED_SAMPLES)


def estimate(text: str) -> int:
    """What `count` would say, without the vocabulary."""
    return _sampled(text, _weigh, *_ESTIMATED_SAMPLES)


def _sampled(text: str, measure: Callable[[str], float], samples: int, length: int) -> int:
    if len(text) <= samples * length:
        return ceil(measure(text))
    starts = (index * (len(text) - length) // (samples - 1) for index in range(samples))
    sample = "".join([text[start : start + length] for start in starts])
    return ceil(measure(sample) * len(text) / len(sample))


def _weigh(text: str) -> float:
    classes = text.encode(errors="replace").translate(_CLASSES, _CONTINUATIONS)
    weights = _ASCII_WEIGHTS if text.isascii() else _ASCII_WEIGHTS | _OTHER_WEIGHTS
    return float(sum(map(mul, map(classes.count, weights), weights.values())))
