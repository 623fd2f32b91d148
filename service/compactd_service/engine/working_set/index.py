"""An index of the names that left the view, grouped by where each was last seen."""

from collections.abc import Iterable

from msgspec import Struct

from ...tokens import estimate

HEADING = "Names no longer shown, by where they were seen:"
_SMALLEST_GROUP = 4


class Sighting(Struct):
    place: str
    handle: str
    names: set[bytes]
    weight: float


def name_index(sightings: Iterable[Sighting], visible: set[bytes], room: float) -> str:
    """Sightings come oldest first. A name is worth the sum of the weights of its sightings."""
    worth: dict[bytes, float] = {}
    labels: dict[bytes, str] = {}
    order: dict[str, str] = {}
    for sighting in sightings:
        names = sighting.names - visible
        order[sighting.place] = sighting.handle
        labels.update(dict.fromkeys(names, sighting.place))
        for name in names:
            worth[name] = worth.get(name, 0.0) + sighting.weight
    ranked = sorted(sorted(worth), key=lambda name: -worth[name] / (len(name) + 4))
    count = min(int(room / 5), len(ranked))
    # The cost of a name is only known on average, so the count is corrected once and then only lowered.
    text = _written(ranked[:count], labels, order)
    tokens = estimate(text)
    while count > 0:
        count = min(int(count * 0.98 * room / tokens), len(ranked))
        text = _written(ranked[:count], labels, order)
        if (tokens := estimate(text)) <= room:
            return text if count else ""
    return ""


def _written(names: list[bytes], labels: dict[bytes, str], order: dict[str, str]) -> str:
    groups: dict[str, list[bytes]] = {label: [] for label in order}
    for name in names:
        groups[labels[name]].append(name)
    lines, others = [HEADING], []
    for label, group in groups.items():
        if len(group) >= _SMALLEST_GROUP:
            lines.append(f"{label} [{order[label]}]: {b' '.join(sorted(group)).decode()}")
        else:
            others += group
    if others:
        lines.append(f"elsewhere: {b' '.join(others).decode()}")
    return "\n".join(lines)
