"""Draws docs/start.svg from the table in docs/performance.md: cold starts as an ordinary user."""
import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
rows = re.findall(r"Cold `sbx-run true`, user \| ([\d.]+) ms.*?\| (.*?): ([\d.]+) ms", (DOCS / "performance.md").read_text())
times = sorted([(float(rows[0][0]), "sbx-run"), *((float(time), name) for _, name, time in rows)])
parts = ['<rect width="100%" height="100%" fill="white"/>',
         '<text x="10" y="20">Running true, as an ordinary user (logarithmic, from 1 ms; shorter is better)</text>']
for line, (time, name) in enumerate(times):
    y, width = 36 + 26 * line, round(150 * math.log10(time))
    parts += [f'<text x="120" y="{y + 14}" text-anchor="end">{name}</text>',
              f'<rect x="128" y="{y}" width="{width}" height="19" fill="{"#1a7f37" if name == "sbx-run" else "#8c959f"}"/>',
              f'<text x="{134 + width}" y="{y + 14}">{time:g} ms</text>']
(DOCS / "start.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{44 + 26 * len(times)}" '
                                'font-family="sans-serif" font-size="13">\n' + "\n".join(parts) + "\n</svg>\n")
