"""An image, known by the hash of its bytes and decoded as a photo viewer shows it."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import PIL.Image


@dataclass(frozen=True, slots=True)
class Image:
    sha256: str
    read_bytes: Callable[[], bytes] = field(compare=False, repr=False)

    @classmethod
    def from_bytes(cls, data: bytes) -> Image:
        return cls(hashlib.sha256(data).hexdigest(), lambda: data)

    def open(self) -> PIL.Image.Image:
        """Upright 8-bit RGB pixels."""
        import PIL.Image

        return PIL.Image.open(io.BytesIO(self.read_bytes())).convert("RGB")
