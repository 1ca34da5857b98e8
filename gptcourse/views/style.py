"""How every picture looks."""

import base64
import html
import io
import warnings

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#666666"

styled = matplotlib.rc_context(
    {
        "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PINK]),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "figure.constrained_layout.use": True,
        "figure.facecolor": "white",  # opaque, so that it reads on a dark theme too
        "figure.titlesize": 11,
        "font.size": 9.5,
        "legend.frameon": False,
        "svg.fonttype": "none",  # the browser draws the glyphs: matplotlib has no Chinese font
        "text.parse_math": False,  # a $ in the learner's text is a dollar sign
    }
)


def visible(text: str) -> str:
    """The text with a mark for each character that would leave none."""
    marks = {" ": "␣", "\n": "↵", "\t": "⇥"}
    return "".join(marks.get(c) or (c if c.isprintable() else f"U+{ord(c):04X}") for c in text)


@styled
def to_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="svg")
    return buffer.getvalue()


def to_html(figure: Figure) -> str:
    source = base64.b64encode(to_svg(figure).encode()).decode()
    return (
        f'<img src="data:image/svg+xml;base64,{source}" style="max-width:100%" '
        f'alt="{html.escape(figure.get_suptitle())}">'
    )
