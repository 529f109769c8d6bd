"""A figure as a PNG file.

A chart is mostly lines of text, which matplotlib lays out and then draws one glyph at a time. Stamping
each line whole, with the same font engine, takes a fraction of that time.
"""

from functools import lru_cache
from io import BytesIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, get_hinting_flag
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.image import imsave
from matplotlib.text import Text

_ANCHORS = {"left": 0.0, "center": 0.5, "right": 1.0}


def png(figure: Figure) -> bytes:
    """Draw a figure once and encode it. `savefig` takes longer, and follows the user's settings."""
    canvas, lines = FigureCanvasAgg(figure), list(filter(_is_plain, figure.texts))
    try:
        for line in lines:
            line.set_visible(False)
        canvas.draw()
    finally:
        for line in lines:
            line.set_visible(True)
    pixels, buffer = np.asarray(canvas.buffer_rgba()), BytesIO()
    for line in lines:
        _stamp(pixels, line, figure.dpi)
    imsave(buffer, pixels, format="png", origin="upper", dpi=figure.dpi, pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


def _is_plain(text: Text) -> bool:
    """Whether it is one of a sheet's lines, in one font and with no backing."""
    own = text.get_visible() and not text.get_parse_math() and text.get_verticalalignment() == "baseline"
    return own and len(text.get_fontfamily()) == 1 and text.get_bbox_patch() is None


@lru_cache(512)
def _ink(text: str, font: FontProperties, dpi: float) -> tuple[np.ndarray, np.ndarray]:
    """A line's bitmap, and in pixels its left bearing, width and height above the baseline."""
    face = get_font(findfont(font))
    face.clear()
    face.set_size(font.get_size_in_points(), dpi)
    face.set_text(text, flags=get_hinting_flag())
    face.draw_glyphs_to_bitmap()
    width, height = face.get_width_height()
    # FreeType measures in 64ths of a pixel.
    return np.array(face.get_image()), np.divide(
        [face.get_bitmap_offset()[0], width, height - face.get_descent()], 64
    )


def _stamp(pixels: np.ndarray, line: Text, dpi: float) -> None:
    ink, (bearing, width, ascent) = _ink(line.get_text(), line.get_fontproperties().copy(), dpi)
    x, y = line.get_transform().transform(line.get_position())
    left = round(x + bearing - _ANCHORS[line.get_horizontalalignment()] * width)
    top = round(len(pixels) - y - ascent) - 1
    rows, columns = np.nonzero(ink)
    share, rows, columns = ink[rows, columns, None] / 255, rows + top, columns + left
    seen = (rows >= 0) & (rows < pixels.shape[0]) & (columns >= 0) & (columns < pixels.shape[1])
    share, at = share[seen], (rows[seen], columns[seen], slice(3))
    pixels[at] = np.rint(pixels[at] * (1 - share) + share * 255 * to_rgb(line.get_color()))
