"""Figures as people read them."""

from datetime import UTC, datetime

_DASH = "–"


def whole(number: float) -> str:
    return f"{number:,.0f}"


def counted(number: float, noun: str) -> str:
    return f"{whole(number)} {noun}{'' if number == 1 else 's'}"


def brief(number: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}" if number >= 1 else f"{round(number, 2):g}"


def usd(amount: float) -> str:
    places = 4 if 0 < abs(amount) < 0.1 else 2
    return f"{'−' if amount < 0 else ''}${abs(amount):,.{places}f}"


def megabytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.1f} MB"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _DASH
    for least, size, unit in ((172_800, 86_400, "days"), (7_200, 3_600, "h"), (120, 60, "min"), (1, 1, "s")):
        if seconds >= least:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 0) * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def ago(at: float, now: float) -> str:
    if abs(now - at) < 2:
        return "just now"
    return f"{duration(now - at)} ago" if at < now else f"in {duration(at - now)}"


def timestamp(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
