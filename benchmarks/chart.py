"""Draw docs/speed.svg from the README's table of headlines."""

import re
from pathlib import Path

import altair as alt

ROOT = Path(__file__).resolve().parents[1]


def main():
    rows = re.findall(r"^\| (.+?) \| (.+?) \| ([\d.]+)x \|$", (ROOT / "README.md").read_text(), re.MULTILINE)
    values = [
        {"work": f"{work.partition(',')[0]}, against {peer}", "ratio": float(ratio), "label": f"{ratio}x"}
        for work, peer, ratio in rows
    ]
    base = alt.Chart(alt.Data(values=values), width=380).encode(
        x=alt.X("ratio:Q", title="Times as fast, on the same two cores"),
        y=alt.Y(
            "work:N", sort=None, title=None, axis=alt.Axis(labelLimit=400, labelFontSize=12, ticks=False)
        ),
    )
    chart = base.mark_bar(color="#2f6fb0") + base.mark_text(align="left", dx=4).encode(text="label:N")
    chart.properties(height=alt.Step(26)).configure_view(stroke=None).save(ROOT / "docs/speed.svg")


if __name__ == "__main__":
    main()
