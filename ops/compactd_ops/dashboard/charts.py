"""Charts, as the page's script draws them."""

from typing import Literal

from msgspec import Struct


class Series(Struct, omit_defaults=True):
    label: str
    colour: str
    """The name of a variable in the style sheet."""
    values: list[float | None]
    style: Literal["line", "area", "dashed", "marks"] = "line"


class Chart(Struct):
    title: str
    unit: Literal["count", "ms", "usd"]
    x: list[int]
    series: list[Series]
    x_label: Literal["Time", "Call"] = "Time"
