"""A report as one HTML page that needs no other file, no script and no network."""

import base64
import io
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2

from tracker.analysis.figures import charts
from tracker.analysis.flips import MOST_SHOWN
from tracker.analysis.tables import ARM, headings
from tracker.images import Image
from tracker.terminal import printable

if TYPE_CHECKING:
    from tracker.analysis.report import Report

_THUMBNAIL = 360, 360


def page(report: "Report") -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"inline": _inline, "thumbnail": _thumbnail}
    environment.globals |= {"headings": headings, "ARM": ARM}
    source = files("tracker.analysis").joinpath("page.html.jinja").read_text(encoding="utf-8")
    html = environment.from_string(source).render(
        report=report, charts=charts(report.rows), flips=report.read_flips(), most=MOST_SHOWN
    )
    return printable(html) + "\n"


def _inline(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _thumbnail(image: Image) -> bytes:
    pixels, buffer = image.open(), io.BytesIO()
    pixels.thumbnail(_THUMBNAIL)
    pixels.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
