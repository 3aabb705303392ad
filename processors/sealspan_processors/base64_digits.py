from base64 import b64decode


def decode_either_alphabet(digits: str) -> bytes:
    """Standard or URL-safe base64, with or without padding. `altchars` is no use: Python deprecates mixing them."""
    return b64decode(digits.replace("-", "+").replace("_", "/") + "=" * (-len(digits) % 4), validate=True)
