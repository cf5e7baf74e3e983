import contextlib
import io
import struct
import zlib

import numpy
import PIL.Image
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageCms, ImageOps

from tracker import Image, TrackerError

RED, WHITE = (255, 0, 0), (255, 255, 255)
pillow_heif.register_heif_opener()


def saved(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def seen(image, image_format, **options):
    result = Image.from_bytes(saved(image, image_format, **options)).open()
    assert (result.mode, result.info, dict(result.getexif())) == ("RGB", {}, {})
    return result


def colour(image, image_format, **options):
    return seen(image, image_format, **options).getpixel((0, 0))


def filled(mode, value):
    return PIL.Image.new(mode, (16, 16), value)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(image_format, orientation):
    stored = PIL.Image.new("RGB", (64, 32), "white")
    stored.paste("black", (0, 0, 16, 16))
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    result = seen(stored, image_format, exif=exif.tobytes())
    stored.info["exif"] = exif.tobytes()
    upright = ImageOps.exif_transpose(stored.copy())
    assert result.size == upright.size
    assert numpy.abs(numpy.asarray(result, float) - numpy.asarray(upright)).mean() < 5


def test_transparency_lies_on_white():
    palette = filled("P", 1)
    palette.putpalette([0, 0, 0, 0, 0, 255])
    assert colour(filled("RGBA", (0, 0, 0, 0)), "PNG") == WHITE
    assert colour(filled("RGBA", (255, 0, 0, 128)), "PNG") == (255, 127, 127)
    assert colour(filled("LA", (0, 0)), "PNG") == WHITE
    assert colour(palette, "GIF", transparency=1) == WHITE
    assert colour(palette, "PNG", transparency=0) == (0, 0, 255)
    assert colour(filled("RGB", RED), "PNG", transparency=RED) == WHITE
    assert colour(filled("L", 9), "PNG", transparency=9) == WHITE
    assert colour(filled("I;16", 900), "PNG", transparency=900) == WHITE
    assert colour(filled("I;16", 257), "PNG", transparency=900) == (1, 1, 1)


def test_other_kinds_of_pixel():
    assert colour(filled("CMYK", (0, 255, 255, 0)), "JPEG") == pytest.approx(RED, abs=2)
    assert colour(filled("1", 1), "PNG") == WHITE
    assert colour(filled("F", 0.2), "TIFF") == (51, 51, 51)
    for mode, image_format in [("I;16", "PNG"), ("I;16B", "TIFF"), ("I;16", "PPM")]:
        assert colour(filled(mode, 100 * 257), image_format) == (100, 100, 100)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "HEIF"])
def test_a_colour_profile_is_applied(image_format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"@@@@").replace(b"bXYZ", b"rXYZ").replace(b"@@@@", b"bXYZ")
    for mode in ("RGB",) if image_format == "JPEG" else ("RGB", "RGBA"):
        shown = colour(filled(mode, RED), image_format, icc_profile=swapped)
        assert shown == pytest.approx((0, 0, 255), abs=4)


def test_damaged_metadata_is_passed_over():
    for options in ({"icc_profile": b"junk"}, {"exif": b"Exif\0\0junk"}):
        assert colour(filled("RGB", RED), "PNG", **options) == RED


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "TIFF", "MPO"])
def test_the_first_frame(image_format):
    frames = {"save_all": True, "append_images": [filled("RGB", WHITE)]}
    assert colour(filled("RGB", RED), image_format, **frames) == pytest.approx(RED, abs=2)


@pytest.mark.parametrize("side", [16_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = bytearray(saved(filled("RGB", RED), "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(TrackerError, match="limit of 250,000,000 pixels"):
        Image.from_bytes(bytes(data)).open()


def test_bytes_that_are_no_image():
    photo = saved(PIL.Image.linear_gradient("L"), "JPEG")
    for data, message in [(b"", "not an"), (b"<html>", "not an"), (photo[:-300], "damaged")]:
        with pytest.raises(TrackerError, match=message):
            Image.from_bytes(data).open()


@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "TIFF", "AVIF"]), st.floats(0, 1))
def test_a_file_cut_short_opens_or_is_refused(image_format, share):
    data = saved(filled("RGB", RED), image_format)
    with contextlib.suppress(TrackerError):
        assert Image.from_bytes(data[: int(share * len(data))]).open().size == (16, 16)
