from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from queuety.api.overview.flow import GraphNode, Route
from queuety.dashboard.graph import BOX_HEIGHT, BOX_WIDTH, draw

NAMES = st.sampled_from("abcdefghij")


@given(st.lists(st.tuples(NAMES, NAMES), max_size=25))
def test_boxes_keep_apart_and_each_route_joins_its_own_two(pairs):
    drawing = draw([GraphNode(name, "task", "") for name in "abcdefghij"], [Route(*pair, "port") for pair in pairs])
    boxes = {box.node.id: box for box in drawing.boxes}
    for box in drawing.boxes:
        assert 0 <= box.x <= drawing.width - BOX_WIDTH and 0 <= box.y <= drawing.height - BOX_HEIGHT
    for one, other in combinations(drawing.boxes, 2):
        assert one.y != other.y or abs(one.x - other.x) > BOX_WIDTH
    assert sorted(line.route[:2] for line in drawing.lines) == sorted(set(pairs))
    for line in (line for line in drawing.lines if line.route.source != line.route.target):
        numbers = [*map(float, line.path[1:].replace("C", " ").split())]
        for name, (x, y) in ((line.route.source, numbers[:2]), (line.route.target, numbers[-2:])):
            assert 0 <= x - boxes[name].x <= BOX_WIDTH and y - boxes[name].y in (0, BOX_HEIGHT)
