"""One set of image options, put into the words of each family's image processor."""

import math
from typing import Any, NamedTuple

from tracker import TrackerError


class ImageLimits(NamedTuple):
    min_pixels: int | None = None
    max_pixels: int | None = None
    split_images: bool | None = None

    def arguments(self, images: Any) -> dict[str, Any]:
        """Call arguments for this image processor. A limit that it would ignore is refused."""
        if self == ImageLimits():
            return {}
        family = type(images).__name__
        if family.startswith("Qwen2VL"):
            high = self.max_pixels or images.size["longest_edge"]
            low = self.min_pixels or min(high, images.size["shortest_edge"])
            return {"size": {"shortest_edge": low, "longest_edge": high}}
        if family.startswith("GotOcr2"):
            tile = images.size["height"] * images.size["width"]
            most = max(1, self.max_pixels // tile) if self.max_pixels else images.max_patches
            return {
                "crop_to_patches": self.split_images is not False,
                "min_patches": min(most, math.ceil((self.min_pixels or 1) / tile)),
                "max_patches": most,
            }
        if family.startswith(("Idefics3", "SmolVLM")):
            return self._scaled_to_tiles(images)
        raise TrackerError(
            f"{family} takes no min_pixels, max_pixels or split_images; use `hf` without them"
        )

    def _scaled_to_tiles(self, images: Any) -> dict[str, Any]:
        side = images.max_image_size["longest_edge"]
        if (self.min_pixels or 0) > side**2:
            raise TrackerError(f"this model cannot keep min_pixels above one tile ({side**2})")
        split = images.do_image_splitting if self.split_images is None else self.split_images
        arguments = {"do_image_splitting": split}
        if split and self.max_pixels:
            edge = max(1, math.isqrt(self.max_pixels) // side) * side
            arguments["size"] = {"longest_edge": min(edge, images.size["longest_edge"])}
        return arguments
