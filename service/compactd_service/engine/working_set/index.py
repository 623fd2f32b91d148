"""An index of the names that left the view, grouped by where each was last seen."""

import re
from itertools import filterfalse, islice

from ...tokens import estimate
from .sightings import Sighting

_HEADING = "Names no longer shown, by where they were seen:"
_SMALLEST_GROUP = 5
"""Fewer names are not worth a label of their own."""
_FEWEST_NAME_TOKENS, _USUAL_NAME_TOKENS = 3, 5
_TIME = re.compile(rb"\d+m?s$|\d{4}-\d\d-\d\dT\d\d$")


def name_index(sightings: list[Sighting], visible: set[bytes], room: float) -> str:
    """Sightings come oldest first. A name is worth the sum of the weights of its sightings."""
    worth: dict[bytes, float] = {}
    last_seen: dict[bytes, int] = {}
    for number, sighting in enumerate(sightings):
        for name in sighting.names - visible:
            worth[name] = worth.get(name, 0.0) + sighting.weight
            last_seen[name] = number
    by_worth = sorted(sorted(worth), key=lambda name: -worth[name] / (len(name) + 4))
    ranked = list(islice(filterfalse(_TIME.match, by_worth), max(int(room / _FEWEST_NAME_TOKENS), 0)))
    # What a name costs is only known on average, so the first count is a trial.
    count = min(int(room / _USUAL_NAME_TOKENS), len(ranked))
    tokens = estimate(_written(ranked[: max(count, 0)], last_seen, sightings))
    while (count := min(int(count * 0.98 * room / tokens), len(ranked))) > 0 and room > 0:
        text = _written(ranked[:count], last_seen, sightings)
        if (tokens := estimate(text)) <= room:
            return text
    return ""


def _written(names: list[bytes], last_seen: dict[bytes, int], sightings: list[Sighting]) -> str:
    groups: dict[int, list[bytes]] = {}
    for name in sorted(names):
        groups.setdefault(last_seen[name], []).append(name)
    lines, others = [_HEADING], []
    for number, group in sorted(groups.items()):
        if len(group) >= _SMALLEST_GROUP:
            sighting = sightings[number]
            lines.append(f"{sighting.place()} [{sighting.handle}]: {b' '.join(group).decode()}")
        else:
            others += group
    if others:
        lines.append(f"elsewhere: {b' '.join(others).decode()}")
    return "\n".join(lines)
