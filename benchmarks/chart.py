"""Draws the main results as an SVG with one group of bars for each workload."""

from .contenders import OURS
from .report import median, number
from .workloads import WORKLOADS

_SHOWN = ("A", "A-100", "B", "C", "D", "D-bulk")
_WIDTH, _LABELS, _BARS, _ROW = 720, 150, 480, 22


def draw(results):
    parts, y = [], 8
    for workload in (each for each in WORKLOADS if each.key in _SHOWN and each.key in results):
        better = "shorter" if workload.unit == "s" else "longer"
        y += 26
        parts.append(f'<text x="16" y="{y}" font-weight="600">{workload.title}</text>')
        parts.append(
            f'<text x="{_WIDTH - 16}" y="{y}" text-anchor="end" fill="#667">{workload.unit}, {better} is better</text>'
        )
        figures = {name: median(results, workload.key, name) for name in results[workload.key]}
        for name, figure in figures.items():
            y += _ROW
            length = max(2, _BARS * figure / max(figures.values()))
            colour = "#3056d3" if name == OURS else "#aab2c0"
            parts.append(f'<text x="{_LABELS}" y="{y}" text-anchor="end">{name}</text>')
            parts.append(
                f'<rect x="{_LABELS + 8}" y="{y - 13}" width="{length:.0f}" height="16" rx="2" fill="{colour}"/>'
            )
            parts.append(f'<text x="{_LABELS + 14 + length:.0f}" y="{y}">{number(figure)}</text>')
        y += 8
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 12}" width="{_WIDTH}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="13" fill="#1c2230">\n<title>Benchmark results</title>\n'
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
