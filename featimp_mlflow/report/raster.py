"""A figure as a PNG file.

A chart is mostly lines of text. Pillow writes those in a fraction of matplotlib's time, in the same font.
"""

from functools import lru_cache
from io import BytesIO

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text
from PIL import Image, ImageDraw, ImageFont

_ANCHORS = {"left": "ls", "center": "ms", "right": "rs"}
_font = lru_cache(ImageFont.truetype)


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
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).copy()
    pen, buffer = ImageDraw.Draw(image), BytesIO()
    for line in lines:
        x, y = line.get_transform().transform(line.get_position())
        font = _font(str(findfont(line.get_fontproperties())), float(line.get_fontsize()) * figure.dpi / 72)
        anchor = _ANCHORS[line.get_horizontalalignment()]
        pen.text((x, round(image.height - y)), line.get_text(), to_hex(line.get_color()), font, anchor)
    image.save(buffer, "png", dpi=(figure.dpi, figure.dpi), compress_level=1)
    return buffer.getvalue()


def _is_plain(text: Text) -> bool:
    """Whether it is one of a sheet's lines, in one font and with no backing."""
    own = text.get_visible() and not text.get_parse_math() and text.get_verticalalignment() == "baseline"
    return own and len(text.get_fontfamily()) == 1 and text.get_bbox_patch() is None
