"""A flow as a Mermaid flowchart."""

from .model import Flow, Node, NodeType

_SHAPES = {
    NodeType.START: ("([", "])"),
    NodeType.STOP: ("([", "])"),
    NodeType.RETURN: ("([", "])"),
    NodeType.IF: ("{", "}"),
    NodeType.POLL: ("{{", "}}"),
    NodeType.SLEEP: ("(", ")"),
    NodeType.SUBFLOW: ("[[", "]]"),
    NodeType.DELIVERY: ("[/", "/]"),
    NodeType.NOTIFY: ("[/", "/]"),
}


def render(flow: Flow) -> str:
    """Edges are labelled with their port and condition, and the start has a thick border."""
    # Mermaid's ids are numbered, since a node's own might be a keyword such as `end`.
    names = {node.id: f"n{node.index}" for node in flow.nodes.values()}
    lines = []
    for node in flow.nodes.values():
        opening, closing = _SHAPES.get(node.type, ("[", "]"))
        lines.append(f'{names[node.id]}{opening}"{_text(node.id)}<br/>{_text(_caption(node))}"{closing}')
    for node in flow.nodes.values():
        lines.extend(f"{names[node.id]} --> {names[target]}" for target in node.next or ())
    for edges in flow.edges.values():
        for edge in edges:
            label = f"{edge.port} if {edge.condition.source}" if edge.condition else edge.port
            lines.append(f'{names[edge.source]} -->|"{_text(label)}"| {names[edge.target]}')
    lines.append(f"style {names[flow.start]} stroke-width:3px")
    return "flowchart TD\n" + "".join(f"    {line}\n" for line in lines)


def _caption(node: Node) -> str:
    subject = node.flow.name if isinstance(node.flow, Flow) else node.flow or node.handler
    return f"{node.type} {subject}" if subject else node.type


def _text(text: str) -> str:
    """Write as an entity whatever Mermaid, Markdown or HTML could take for syntax."""
    return "".join(
        char if char.isalnum() or char in " .," or _inside_word(text, index) else f"#{ord(char)};"
        for index, char in enumerate(text)
    )


def _inside_word(text: str, index: int) -> bool:
    return text[index] in "_-" and 0 < index < len(text) - 1 and (text[index - 1] + text[index + 1]).isalnum()
