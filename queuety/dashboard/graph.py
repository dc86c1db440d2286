"""Lays out a directed graph from top to bottom, in layers, for a template to draw.

A route that skips layers gets a lane of its own in each, so it crosses no box. One that goes back is laid out as if
it went forward. The graphs here have at most some dozens of nodes.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from ..api.overview.flow import GraphNode, Route

BOX_WIDTH, BOX_HEIGHT = 176, 48
_ROW = 112
_LANE = 20
_GAP = 28
_MARGIN = 16
_LOOP = 34
_LETTER = 6.6
_LABEL_LENGTH = 16
_LABEL_HEIGHT = 18
_LABEL_SPOTS = ((0.5, 0.5), (0.07, 0.2), (0.93, 0.8))
"""Points on a curve, as shares of its width and its height."""


class Box(NamedTuple):
    node: GraphNode
    x: float
    y: float


class Line(NamedTuple):
    route: Route
    path: str
    label: str
    label_x: float
    label_y: float
    label_width: float


class Drawing(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    lines: list[Line]
    box_width: int = BOX_WIDTH
    box_height: int = BOX_HEIGHT


@dataclass(eq=False)
class _Slot:
    """A box, or a lane for one route, in one layer. `x` is its middle."""

    layer: int
    width: float
    x: float = 0
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)

    @property
    def top(self) -> float:
        return _MARGIN + self.layer * _ROW


def draw(nodes: Sequence[GraphNode], routes: Sequence[Route]) -> Drawing:
    """The first node is the start."""
    routes = _merged(routes)
    order = _order(nodes, routes)
    layers = _layers(order, routes)
    loops = {route.source: route for route in routes if route.source == route.target}
    # A loop and its label stand to the right of the box, and as much room to the left keeps the box in the middle.
    room = {name: 2 * (_LOOP + _label_width(route)) for name, route in loops.items()}
    slots = {node.id: _Slot(layers[node.id], BOX_WIDTH + room.get(node.id, 0)) for node in nodes}
    chains = {route: _chain(route, slots) for route in routes if route.source != route.target}
    everything = [*slots.values(), *(slot for chain in chains.values() for slot in chain[1:-1])]
    _place(everything)
    lines = [_loop(route, slots[name]) for name, route in loops.items()]
    for route, chain in chains.items():
        choices = _lines(route, chain, is_back=chain[0] is not slots[route.source])
        lines.append(min(choices, key=lambda line: sum(_overlap(line, other) for other in lines)))
    return Drawing(
        width=round(max((slot.x + slot.width / 2 for slot in everything), default=0) + _MARGIN),
        height=max((slot.top for slot in everything), default=0) + BOX_HEIGHT + _MARGIN,
        boxes=[Box(node, round(slots[node.id].x - BOX_WIDTH / 2), slots[node.id].top) for node in nodes],
        lines=lines,
    )


def _merged(routes: Sequence[Route]) -> list[Route]:
    """One route for each source and target."""
    groups: dict[tuple[str, str], list[Route]] = defaultdict(list)
    for route in routes:
        groups[route.source, route.target].append(route)
    return [
        Route(
            *ends,
            ", ".join(dict.fromkeys(each.label for each in group if each.label)),
            " or ".join(each.condition for each in group if each.condition),
            sum(each.taken for each in group),
        )
        for ends, group in groups.items()
    ]


def _order(nodes: Sequence[GraphNode], routes: Sequence[Route]) -> list[str]:
    """An order in which only the routes that close a cycle go backwards."""
    seen: set[str] = set()
    finished: list[str] = []

    def walk(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for route in routes:
                if route.source == name:
                    walk(route.target)
            finished.append(name)

    for node in nodes:
        walk(node.id)
    return finished[::-1]


def _layers(order: list[str], routes: Sequence[Route]) -> dict[str, int]:
    layers: dict[str, int] = {}
    for name in order:
        near = (end for route in routes if name in (route.source, route.target) for end in (route.source, route.target))
        layers[name] = max((layers[other] + 1 for other in near if other in layers), default=0)
    return layers


def _chain(route: Route, slots: dict[str, _Slot]) -> list[_Slot]:
    """The slots that a route passes, from the top down."""
    upper, lower = sorted((slots[route.source], slots[route.target]), key=lambda slot: slot.layer)
    lanes = [_Slot(layer, _LANE) for layer in range(upper.layer + 1, lower.layer)]
    if lanes:
        lanes[0].width = max(_LANE, _label_width(route))
    for above, below in pairwise(chain := [upper, *lanes, lower]):
        above.below.append(below)
        below.above.append(above)
    return chain


def _place(slots: list[_Slot]) -> None:
    """Move each slot towards its neighbours, a few times down and up."""
    rows: dict[int, list[_Slot]] = defaultdict(list)
    for slot in slots:
        rows[slot.layer].append(slot)
    for downwards in (True, False, True, False, True):
        for layer in sorted(rows, reverse=not downwards):
            near = {slot: slot.above if downwards else slot.below for slot in rows[layer]}
            wanted = {slot: fmean(each.x for each in others) if others else slot.x for slot, others in near.items()}
            rows[layer].sort(key=wanted.__getitem__)
            _spread(rows[layer], wanted)
    left = min((slot.x - slot.width / 2 for slot in slots), default=0)
    for slot in slots:
        slot.x += _MARGIN - left


def _spread(row: list[_Slot], wanted: dict[_Slot, float]) -> None:
    """Keep the order and the gaps. Slots that would overlap move as one group, centred on what they want."""
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _GAP)
    groups: list[list[float]] = []
    for slot, offset in zip(row, offsets, strict=True):
        groups.append([wanted[slot] - offset])
        while len(groups) > 1 and fmean(groups[-2]) > fmean(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    shifts = [shift for group in groups for shift in [fmean(group)] * len(group)]
    for slot, offset, shift in zip(row, offsets, shifts, strict=True):
        slot.x = offset + shift


def _port(box: _Slot, towards: _Slot, others: list[_Slot], is_back: bool) -> float:
    """Where a route meets a box. Routes share its side in the order in which they come."""
    place = sum(each.x < towards.x for each in others) + (is_back and others.count(towards) > 1)
    return box.x + ((place + 0.5) / len(others) - 0.5) * (BOX_WIDTH - 8)


def _lines(route: Route, chain: list[_Slot], *, is_back: bool) -> list[Line]:
    """The route's line, once for each spot that its label could take."""
    first, *lanes, last = chain
    points = [(_port(first, chain[1], first.below, is_back), first.top + BOX_HEIGHT)]
    points += [(lane.x, y) for lane in lanes for y in (lane.top, lane.top + BOX_HEIGHT)]
    points.append((_port(last, chain[-2], last.above, is_back), last.top))
    (x1, y1), (x2, y2) = (points[1:3] if lanes else points)[:: -1 if is_back else 1]
    if is_back:
        points.reverse()
    path = "M{:.0f} {:.0f}".format(*points[0])
    for (from_x, from_y), (x, y) in pairwise(points):
        middle = (from_y + y) / 2
        path += f"C{from_x:.0f} {middle:.0f} {x:.0f} {middle:.0f} {x:.0f} {y:.0f}"
    return [
        Line(route, path, _label(route), round(x1 + (x2 - x1) * x), round(y1 + (y2 - y1) * y), _label_width(route))
        for x, y in _LABEL_SPOTS
    ]


def _overlap(one: Line, other: Line) -> bool:
    is_level = abs(one.label_y - other.label_y) < _LABEL_HEIGHT
    return is_level and bool(other.label) and 2 * abs(one.label_x - other.label_x) < one.label_width + other.label_width


def _loop(route: Route, slot: _Slot) -> Line:
    x, y, width = round(slot.x + BOX_WIDTH / 2), slot.top, _label_width(route)
    path = f"M{x} {y + 12}c{_LOOP} -8 {_LOOP} {BOX_HEIGHT - 16} 0 {BOX_HEIGHT - 24}"
    return Line(route, path, _label(route), x + _LOOP + width / 2 - 4, y + BOX_HEIGHT / 2, width)


def _label(route: Route) -> str:
    name = route.label if len(route.label) <= _LABEL_LENGTH else route.label[: _LABEL_LENGTH - 1] + "…"
    return f"{name} \N{MULTIPLICATION SIGN}{route.taken}".strip() if route.taken > 1 else name


def _label_width(route: Route) -> float:
    return round(len(_label(route)) * _LETTER + 12)
