"""The one hash behind every stored key."""

import hashlib
import json


def digest(*values: object) -> str:
    """128 bits, in hex, over JSON values."""
    return digest_text(json.dumps(values, sort_keys=True, default=str))


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
