"""Draws the demo's flags from their shapes."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

WIDTH = 384
OVERSAMPLING = 3

Points = Sequence[Sequence[float]]


def draw_flag(size: Sequence[int], shapes: Sequence[Mapping[str, Any]]) -> bytes:
    from PIL import Image, ImageDraw

    width, height = size
    scale = WIDTH * OVERSAMPLING / width
    canvas = Image.new("RGB", (WIDTH * OVERSAMPLING, round(height * scale)))
    pen = ImageDraw.Draw(canvas)
    for shape in shapes:
        for points, fill in _polygons(shape, width, height):
            pen.polygon([(round(x * scale), round(y * scale)) for x, y in points], fill)
    file = io.BytesIO()
    canvas.reduce(OVERSAMPLING).save(file, "PNG")
    return file.getvalue()


def _polygons(shape: Mapping[str, Any], width: int, height: int) -> Iterator[tuple[Points, str]]:
    match shape:
        # Each band runs to the far edge, and the next paints over it.
        case {"rows": fills}:
            for index, fill in enumerate(fills):
                yield _box(0, height * index / len(fills), width, height), fill
        case {"columns": fills}:
            for index, fill in enumerate(fills):
                yield _box(width * index / len(fills), 0, width, height), fill
        case {"boxes": boxes, "fill": fill}:
            for box in boxes:
                yield _box(*box), fill
        case {"disc": [x, y, radius], "fill": fill}:
            yield _around(x, y, [radius] * 360), fill
        case {"star": [x, y, radius], "fill": fill}:
            yield _around(x, y, [radius, radius * (3 - math.sqrt(5)) / 2] * 5), fill
        case _:
            yield shape["polygon"], shape["fill"]


def _box(left: float, top: float, right: float, bottom: float) -> Points:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _around(x: float, y: float, radii: Sequence[float]) -> Points:
    """Points at even angles around a centre, starting straight above it."""
    step = math.tau / len(radii)
    return [
        (x + radius * math.sin(index * step), y - radius * math.cos(index * step))
        for index, radius in enumerate(radii)
    ]
