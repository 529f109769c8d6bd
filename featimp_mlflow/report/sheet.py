"""A figure laid out from the top down, in points, so that no layout pass is needed."""

from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation

from featimp_mlflow.report.wording import clean, escape_character, shorten

INK, MUTED, RULE, WASH = "#1b242c", "#59636e", "#d5dae0", "#f4f6f8"
MARGIN, SIZE = 20.0, 9.5
_DPI = 120
_FONT = "DejaVu Sans"
_FALLBACKS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC", "Hiragino Sans"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Arial Unicode MS", "Droid Sans Fallback"),
)


class Sheet:
    """A figure whose y runs down from its top edge. `y` is where the next thing goes."""

    def __init__(self, width: float) -> None:
        self.width, self.y = width, MARGIN - 4
        self.figure = Figure(dpi=_DPI, facecolor="white")
        self.figure.set_layout_engine("none")
        self._axes: list[tuple[Axes, Bbox]] = []
        # Tied to the top left corner, so that the height can be set last.
        inches = Affine2D().scale(1 / 72, -1 / 72) + self.figure.dpi_scale_trans
        self.points = inches + ScaledTranslation(0, 1, self.figure.transFigure)  # type: ignore[arg-type]

    def text(
        self, x: float, y: float, text: str, colour: str = INK, size: float = SIZE, **style: Any
    ) -> None:
        """Write one line, centred on `y`."""
        text = drawable(text)
        if text:
            options = font(text, size, style.pop("bold", False))
            self.figure.text(
                x, y + 0.35 * size, text, color=colour, transform=self.points, **options, **style
            )

    def paragraph(self, text: str, colour: str = MUTED, size: float = SIZE, bold: bool = False) -> None:
        """Write wrapped text across the sheet, and move down."""
        for line in wrap(text, self.width - 2 * MARGIN, size * (1.16 if bold else 1)):
            self.text(MARGIN, self.y + 0.7 * size, line, colour, size, bold=bold)
            self.y += 1.4 * size

    def box(self, left: float, top: float, width: float, height: float, colour: str) -> None:
        """Fill a rectangle behind everything else."""
        patch = Rectangle((left, top), width, height, fc=colour, lw=0, transform=self.points, zorder=-1)
        self.figure.add_artist(patch)

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add transparent axes with only a bottom edge."""
        axes = self.figure.add_axes((0, 0, 1, 1), facecolor="none")
        axes.grid(False)
        axes.spines[["left", "top", "right"]].set_visible(False)
        axes.spines["bottom"].set_color(MUTED)
        axes.tick_params(colors=MUTED, labelsize=SIZE - 0.5, length=3)
        axes.set_title("", y=1)  # A fixed y spares a measuring pass at every draw.
        self._axes.append((axes, Bbox.from_extents(left, top + height, left + width, top)))
        return axes

    def label(self, axis: Any, ticks: dict[float, str], text: str) -> None:
        """Give an axis its ticks and its label."""
        axis.set_minor_locator(NullLocator())
        axis.set_ticks(list(ticks), list(ticks.values()), **font("", SIZE - 0.5))
        text = drawable(text)
        axis.set_label_text(text, color=INK, **font(text, SIZE))

    def finish(self) -> Figure:
        """Cut the sheet off below its last line."""
        self.figure.set_size_inches(self.width / 72, (self.y + MARGIN - 6) / 72)
        for axes, place in self._axes:
            axes.set_position(place.transformed(self.points - self.figure.transFigure))
        return self.figure


def font(text: str, size: float, bold: bool = False) -> dict[str, Any]:
    """Return the options under which text is drawn as it is, whatever the user's settings."""
    others = () if text.isascii() else tuple(sorted({_glyph(c)[0] or _FONT for c in text} - {_FONT}))
    properties = _properties((_FONT, *others), size, bold and not others)
    return {"fontproperties": properties, "parse_math": False, "usetex": False}


def drawable(text: str) -> str:
    """Spell out the characters that no font here can draw."""
    text = clean(text)
    return text if text.isascii() else "".join(c if _glyph(c)[0] else escape_character(c) for c in text)


def width_of(text: str, size: float = SIZE) -> float:
    """Return the width of a line, in points."""
    return 1.02 * size * sum(_glyph(character)[1] for character in drawable(text))


def fit(text: str, width: float, size: float = SIZE) -> str:
    """Shorten a line to a width."""
    text = drawable(text)
    limit = len(text)
    while limit > 3 and (taken := width_of(shorten(text, limit), size)) > width + 0.01:
        limit = max(3, min(limit - 1, int(limit * width / taken) + 1))
    return shorten(text, limit)


def wrap(text: str, width: float, size: float = SIZE) -> list[str]:
    """Break text into lines at its spaces."""
    lines: list[str] = []
    room = 0.0
    for word in drawable(text).split():
        word = fit(word, width, size)
        room -= width_of(" " + word, size)
        if room < 0:
            lines.append(word)
            room = width - width_of(word, size)
        else:
            lines[-1] += " " + word
    return lines


@cache
def _properties(families: tuple[str, ...], size: float, bold: bool) -> FontProperties:
    return FontProperties(
        family=list(families), style="normal", weight="bold" if bold else "normal", size=size
    )


@cache
def _families() -> list[str]:
    installed = {entry.name for entry in fontManager.ttflist if entry.weight == 400}
    return [_FONT, *(family for family in _FALLBACKS if family in installed)]


@cache
def _glyph(character: str) -> tuple[str | None, float]:
    """Return the first family that has a character, and its width in ems."""
    for family in _families():
        face = get_font(findfont(_properties((family,), SIZE, False)))
        if face.get_char_index(ord(character)):
            face.set_size(100, 72)
            return family, face.load_char(ord(character)).linearHoriAdvance / 65536 / 100
    return None, 1.0
