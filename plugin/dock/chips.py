"""Draws chips: the engine's small images of a lake and its surroundings."""

import base64
import math

from qgis.PyQt.QtCore import QPointF, QRect, QRectF, QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QPolygonF,
)
from qgis.PyQt.QtWidgets import QSizePolicy, QWidget

from ...common.schema import View
from ..engine.query_client import Response

OUTLINE_COLOUR = QColor(255, 230, 0)
CASING_COLOUR = QColor(0, 0, 0, 130)  # keeps the outline visible on snow and bright debris
OUTLINE_WIDTH_FRACTION = 1 / 90  # of the chip's side
PLACEHOLDER_COLOUR = QColor(128, 128, 128, 40)
CAPTION_BACKGROUND = QColor(0, 0, 0, 140)
CAPTION_FONT_SCALE = 0.85
HIGHLIGHT_WIDTH_PIXELS = 4
BYTES_PER_PIXEL = 4
MIN_WIDGET_SIZE = 48
MAX_WIDGET_SIZE = 160
CHIP_SPACING_PIXELS = 2


def render_chip(
    chip: Response, view: View, size: int, outline_colour: QColor | None = OUTLINE_COLOUR
) -> QPixmap:
    """Render `view` of `chip` at `size` × `size` pixels, or a placeholder if it has no image."""
    pixmap = QPixmap(size, size)
    pixmap.fill(PLACEHOLDER_COLOUR)
    if view not in chip.get("images", ()):
        return pixmap
    pixels = base64.b64decode(chip["images"][view])
    image_size = math.isqrt(len(pixels) // BYTES_PER_PIXEL)
    image = QImage(pixels, image_size, image_size, QImage.Format.Format_RGBA8888)
    with QPainter(pixmap) as painter:
        painter.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        painter.drawImage(QRectF(0, 0, size, size), image)
        if outline_colour is not None:
            rings = [
                QPolygonF([QPointF(x * size, y * size) for x, y in ring]) for ring in chip["rings"]
            ]
            width = size * OUTLINE_WIDTH_FRACTION
            for pen in (QPen(CASING_COLOUR, 2 * width), QPen(outline_colour, width)):
                painter.setPen(pen)
                for ring in rings:
                    painter.drawPolyline(ring)
    return pixmap


class ChipWidget(QWidget):
    """Displays one view of a chip as a square, with a caption over its lower edge."""

    clicked = pyqtSignal()

    def __init__(self, view: View, outline_colour: QColor = OUTLINE_COLOUR) -> None:
        super().__init__()
        self.view = view
        self.chip: Response = {}
        self.caption = ""
        self._outline_colour = outline_colour
        self._is_outline_visible = True
        self._is_highlighted = False
        self.set_max_size(MAX_WIDGET_SIZE)
        size_policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        size_policy.setHeightForWidth(True)
        self.setSizePolicy(size_policy)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def set_chip(self, chip: Response, caption: str) -> None:
        """Display `chip`; an empty one gives the placeholder."""
        self.chip, self.caption = chip, caption
        self.update()

    def set_view(self, view: View) -> None:
        """Display another view of the chip."""
        self.view = view
        self.update()

    def set_outline_visible(self, is_visible: bool) -> None:
        """Show or hide the lake's outline."""
        self._is_outline_visible = is_visible
        self.update()

    def set_highlighted(self, is_highlighted: bool) -> None:
        """Frame the chip in the colour of its outline, or not."""
        self._is_highlighted = is_highlighted
        self.update()

    def set_max_size(self, size: int) -> None:
        """Limit the side of the square to `size` pixels."""
        self.setMaximumWidth(size)

    def sizeHint(self) -> QSize:
        return QSize(MIN_WIDGET_SIZE, MIN_WIDGET_SIZE)

    def heightForWidth(self, width: int) -> int:
        return min(width, self.maximumWidth())

    def mousePressEvent(self, _event: QMouseEvent) -> None:
        self.clicked.emit()

    def paintEvent(self, _event: QPaintEvent) -> None:
        size = min(self.width(), self.height())
        square = QRect((self.width() - size) // 2, 0, size, size)
        device_size = round(size * self.devicePixelRatioF())
        colour = self._outline_colour if self._is_outline_visible else None
        with QPainter(self) as painter:
            painter.drawPixmap(square, render_chip(self.chip, self.view, device_size, colour))
            if self.caption:
                self._draw_caption(painter, square)
            if self._is_highlighted:
                painter.setPen(QPen(self._outline_colour, HIGHLIGHT_WIDTH_PIXELS))
                painter.drawRect(square)

    def _draw_caption(self, painter: QPainter, square: QRect) -> None:
        font = painter.font()
        font.setPointSizeF(font.pointSizeF() * CAPTION_FONT_SCALE)
        painter.setFont(font)
        metrics = painter.fontMetrics()
        strip = square.adjusted(0, square.height() - metrics.height(), 0, 0)
        painter.fillRect(strip, CAPTION_BACKGROUND)
        painter.setPen(QColor("white"))
        text = metrics.elidedText(self.caption, Qt.TextElideMode.ElideRight, strip.width())
        painter.drawText(strip, Qt.AlignmentFlag.AlignCenter, text)
