"""Draws stacks as a flame graph, in SVG with no script."""

from collections import Counter
from collections.abc import Callable
from html import escape

from .profile import Stack

_WIDTH, _ROW, _MARGIN, _LETTER = 1200, 18, 10, 7.3


def folded(stacks: Counter[Stack]) -> str:
    return "".join(f"{';'.join(stack)} {count}\n" for stack, count in sorted(stacks.items()))


def flame_graph(stacks: Counter[Stack], title: str, is_marked: Callable[[Stack], bool]) -> str:
    frames: dict[Stack, list[int]] = {}
    passed = 0
    for stack, count in sorted(stacks.items()):
        for depth in range(len(stack)):
            frames.setdefault(stack[: depth + 1], [passed, 0])[1] += count
        passed += count
    height, scale = (max(map(len, frames), default=0) + 3) * _ROW, (_WIDTH - 2 * _MARGIN) / max(passed, 1)
    shapes = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_MARGIN}" y="{_ROW + 2}" font-weight="bold">{escape(title)}</text>',
    ]
    for stack, (start, count) in frames.items():
        x, y, width = _MARGIN + start * scale, height - _MARGIN - len(stack) * _ROW, count * scale
        label = stack[-1][: max(int(width / _LETTER) - 1, 0)] if width > 4 * _LETTER else ""
        shapes.append(
            f"<g><title>{escape(stack[-1])}: {count} samples, {count / passed:.1%}</title>"
            f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{_ROW}" stroke="#fff" '
            f'fill="{"#f2a066" if is_marked(stack) else "#a9c7ee"}"/>'
            f'<text x="{x + 3:.1f}" y="{y + 13}">{escape(label)}</text></g>'
        )
    size = f'width="{_WIDTH}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="12">'
    return "\n".join([opening, *shapes, "</svg>\n"])
