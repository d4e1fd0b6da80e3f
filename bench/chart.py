"""A bar for each pair: tensorc's count over Triton's, with a tick at the goal."""

from html import escape

LEFT, UNIT, ROW, TOP = 215, 380, 19, 40
STYLE = """text { font: 12px sans-serif; fill: #222 }
.met { fill: #2a7ab0 } .short { fill: #d9822b }
line { stroke: #222 } .one { stroke-dasharray: 3 3 }"""


def bar(place: int, label: str, ratio: float, goal: float | None) -> str:
    y, kind = TOP + ROW * place, "met" if round(ratio, 2) <= (goal or 1) else "short"
    parts = [
        f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{escape(label)}</text>',
        f'<rect class="{kind}" x="{LEFT}" y="{y}" width="{ratio * UNIT:.0f}" height="14"/>',
        f'<text x="{LEFT + max(ratio, 1) * UNIT + 6:.0f}" y="{y + 11}">{ratio:.2f}</text>',
    ]
    if goal:
        x = LEFT + round(goal * UNIT)
        parts.append(f'<line x1="{x}" x2="{x}" y1="{y - 1}" y2="{y + 15}" stroke-width="2"/>')
    return "".join(parts)


def chart(rows: list[tuple[str, float, float | None]]) -> str:
    height, one = TOP + ROW * len(rows) + 10, LEFT + UNIT
    width = LEFT + round(UNIT * max(1, *(ratio for _, ratio, _ in rows))) + 60
    title = "Non-tensor instructions, tensorc / Triton. Ticks are goals; orange misses its goal."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="10" y="20">{title}</text>',
        *(bar(place, *row) for place, row in enumerate(rows)),
        f'<line class="one" x1="{one}" x2="{one}" y1="{TOP - 6}" y2="{height - 8}"/>',
        "</svg>\n",
    ]
    return "\n".join(lines)
