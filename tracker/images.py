"""An image, known by the hash of its bytes and decoded as a photo viewer shows it."""

from __future__ import annotations

import hashlib
import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from tracker.errors import TrackerError

if TYPE_CHECKING:
    import PIL.Image

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "PPM", "JPEG2000")

# What undoes each EXIF orientation.
_TRANSPOSES = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


@dataclass(frozen=True, slots=True)
class Image:
    sha256: str
    read_bytes: Callable[[], bytes] = field(compare=False, repr=False)

    @classmethod
    def from_bytes(cls, data: bytes) -> Image:
        return cls(hashlib.sha256(data).hexdigest(), lambda: data)

    def open(self) -> PIL.Image.Image:
        """The first frame, upright and on white, as 8-bit sRGB with no metadata."""
        import PIL.Image

        _set_up_pillow()
        # Pillow warns of damaged metadata, which a viewer passes over in silence.
        with warnings.catch_warnings(action="ignore"):
            decoded = _decode(self.read_bytes())
            transpose = _transpose(decoded)
        pixels = _on_white(_eight_bit(decoded), decoded.info.get("icc_profile"))
        if transpose:
            pixels = pixels.transpose(PIL.Image.Transpose[transpose])
        pixels.info = {}
        return pixels


@cache
def _set_up_pillow() -> None:
    import PIL.Image
    import pillow_heif

    pillow_heif.register_heif_opener()
    # Pillow's own limit would refuse a phone's 200-megapixel photo.
    if PIL.Image.MAX_IMAGE_PIXELS is not None:
        PIL.Image.MAX_IMAGE_PIXELS = max(PIL.Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def _decode(data: bytes) -> PIL.Image.Image:
    import PIL.Image

    try:
        image = PIL.Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        image.load()
    except PIL.Image.DecompressionBombError:
        raise TrackerError(
            f"the image is over the limit of {MAX_PIXELS:,} pixels; save it smaller"
        ) from None
    except PIL.UnidentifiedImageError:
        raise TrackerError(f"not an image in any of the formats {', '.join(FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError) as error:
        raise TrackerError(f"the image is damaged ({error})") from error
    return image


def _transpose(image: PIL.Image.Image) -> str | None:
    from PIL.ExifTags import Base

    # Not ImageOps.exif_transpose: it rewrites the other tags, and fails where one is malformed.
    try:
        return _TRANSPOSES.get(image.getexif().get(Base.Orientation, 1))
    except Exception:
        return None


def _eight_bit(image: PIL.Image.Image) -> PIL.Image.Image:
    """Deep grey, scaled. Pillow's own conversion clips it to nearly all white."""
    if not image.mode.startswith(("I", "F")):
        return image
    import numpy
    import PIL.Image

    levels = numpy.asarray(image)
    white = 1.0 if image.mode == "F" else 65535.0
    scaled = numpy.nan_to_num(levels.astype(numpy.float32)) * (255 / white)
    grey = PIL.Image.fromarray(scaled.round().clip(0, 255).astype(numpy.uint8))
    if "transparency" in image.info:
        grey.putalpha(PIL.Image.fromarray(levels != image.info["transparency"]))
    return grey


def _on_white(image: PIL.Image.Image, profile: bytes | None) -> PIL.Image.Image:
    import PIL.Image

    if not image.has_transparency_data:
        return _srgb(image, profile)
    with_alpha = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
    page = PIL.Image.new("RGB", image.size, "white")
    page.paste(_srgb(with_alpha, profile), mask=with_alpha.getchannel("A"))
    return page


def _srgb(image: PIL.Image.Image, profile: bytes | None) -> PIL.Image.Image:
    from PIL import ImageCms

    if profile:
        colours = image.convert({"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB"))
        # A viewer ignores a profile that is damaged, or is for another kind of pixel.
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            if out := ImageCms.profileToProfile(
                colours, io.BytesIO(profile), srgb, outputMode="RGB"
            ):
                return out
    return image.convert("RGB")
