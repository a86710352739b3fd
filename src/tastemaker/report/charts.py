"""Charts as inline SVG. Labels pass to Vega only as data, which it draws as plain text."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tastemaker.errors import needs_extra

with needs_extra("report"):
    import altair as alt
    import vl_convert
    from markupsafe import Markup

Tone = Literal["plain", "good", "bad", "muted"]

THIRD, HALF, FULL = 300, 440, 980
"""Widths that suit a card in a row of three, in a row of two, and alone."""
_DAY_MS = 86_400_000
_TONES = {"plain": "#4f63d2", "good": "#17936a", "bad": "#d1493f", "muted": "#8a91a0"}
_SERIES = ["#4f63d2", "#e08a1e", "#17936a", "#c2529b", "#2ba3c7", "#8a91a0", "#d1493f", "#8a6bd1"]
_THEME = {
    "background": "transparent",
    "font": "Helvetica, Arial, sans-serif",
    "padding": {"left": 10, "right": 6, "top": 4, "bottom": 4},
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "ticks": False,
        "labelFontSize": 12,
        "labelPadding": 6,
        "labelSeparation": 8,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 10,
    },
    "legend": {"orient": "top", "title": None, "labelFontSize": 12},
}


class Interval(NamedTuple):
    label: str
    value: float
    bounds: tuple[float, float] | None = None
    tone: Tone = "plain"


def interval_chart(
    rows: Sequence[Interval],
    title: str,
    *,
    reference: float | None = None,
    number_format: str = ".3f",
    width: int = HALF,
) -> Markup:
    """A dot and a whisker for each row, and a dashed line at `reference`. The format is d3's, like "+.1%"."""
    values = []
    for row in rows:
        low, high = row.bounds or (row.value, row.value)
        values.append({"label": row.label, "value": row.value, "low": low, "high": high, "tone": row.tone})
    axis = alt.Axis(
        format=number_format, labelExpr="datum.value ? datum.label : '0'", tickCount=5, title=title
    )
    base = _chart(values).encode(
        y=alt.Y("label:N", sort=None, title=None),
        color=alt.Color("tone:N", legend=None).scale(domain=list(_TONES), range=list(_TONES.values())),
    )
    layers = [
        base.mark_rule(strokeWidth=3, strokeCap="round", opacity=0.55).encode(
            x=alt.X("low:Q", axis=axis).scale(zero=reference is None, padding=16, nice=False), x2="high:Q"
        ),
        base.mark_circle(size=80, opacity=1).encode(x="value:Q"),
        base.mark_text(dy=-13, fontSize=12).encode(
            x="value:Q", text=alt.Text("value:Q", format=number_format)
        ),
    ]
    if reference is not None:
        line = _chart([{"at": reference}]).mark_rule(strokeDash=[4, 4], color=_TONES["muted"])
        layers.insert(0, line.encode(x=alt.X("at:Q", axis=axis)))
    return _svg(alt.layer(*layers), width, 40 * len(rows) + 56)


def line_chart(
    series: Mapping[str, Sequence[tuple[float, float]]],
    x_title: str,
    y_title: str,
    *,
    log: bool = False,
    width: int = HALF,
) -> Markup:
    """A line through each series' (x, y) points, where x is a whole number. `log` applies to both axes."""
    values = [{"series": name, "x": x, "y": y} for name, points in series.items() for x, y in points]
    scale = alt.Scale(type="log", nice=False) if log else alt.Scale(zero=False)
    decades = [10**power for power in range(10)]
    x_axis = alt.Axis(values=decades, format=",d") if log else alt.Axis(tickMinStep=1, format="d", grid=False)
    y_axis = alt.Axis(values=decades, format=",d") if log else alt.Axis(tickCount=5)
    chart = _chart(values).mark_line(strokeWidth=2.5, point=len(values) <= 30)
    return _svg(
        chart.encode(
            x=alt.X("x:Q", title=x_title, scale=scale, axis=x_axis),
            y=alt.Y("y:Q", title=y_title, scale=scale, axis=y_axis),
            color=_by_series(series),
        ),
        width,
    )


def daily_chart(series: Mapping[str, Mapping[int, float]], title: str, *, width: int = HALF) -> Markup:
    """Stacked bars. Each series has a value for some days, which count from 1 January 1970, UTC."""
    days = sorted({day for by_day in series.values() for day in by_day})
    span = days[-1] - days[0] + 1
    half = 0.4 if span < 100 else 0.5
    tops = dict.fromkeys(days, 0.0)
    values = []
    for name, by_day in series.items():
        for day, value in by_day.items():
            start, end = (day - half) * _DAY_MS, (day + half) * _DAY_MS
            values.append({"series": name, "x": start, "x2": end, "y": tops[day], "y2": tops[day] + value})
            tops[day] += value
    ticks: Any = "day" if span < 7 else 6
    axis = alt.Axis(format="%b %Y" if span > 200 else "%-d %b", tickCount=ticks, grid=False, title=None)
    color = _by_series(series)
    # The outline keeps a day visible when it is narrower than a pixel.
    chart = _chart(values).mark_rect(strokeWidth=0.5, aria=False)
    return _svg(
        chart.encode(
            x=alt.X("x:T", axis=axis).scale(type="utc"),
            x2="x2:T",
            y=alt.Y("y:Q", axis=alt.Axis(format=",.12~f", tickCount=5, title=title)),
            y2="y2:Q",
            color=color,
            stroke=alt.Stroke("series:N", legend=None, sort=None).scale(range=_SERIES),
        ),
        width,
    )


def _by_series(series: Mapping[str, Any]) -> alt.Color:
    legend = alt.Legend() if len(series) > 1 else None
    return alt.Color("series:N", legend=legend, sort=None).scale(range=_SERIES)


def _chart(values: Sequence[Mapping[str, Any]]) -> alt.Chart:
    return alt.Chart({"values": values})


def _svg(chart: Any, width: int, height: int = 240) -> Markup:
    spec = chart.to_dict(validate=False)
    spec |= {"config": _THEME, "width": width, "height": height, "autosize": "fit"}
    return Markup(vl_convert.vegalite_to_svg(spec))
