"""Text as people's editors save it, and as it is safe to show."""

import codecs
import re

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# With these `errors`, what cannot be decoded becomes a byte that UTF-8 never has: its line is refused, and not misread.
SPOIL, UNDECODED = "wanledger-spoil", "\udcff"
codecs.register_error(SPOIL, lambda error: (UNDECODED, getattr(error, "end", 0)))


def encoding_of(start: bytes) -> str:
    """The encoding of a file that begins with these bytes and, after any mark, with two ASCII characters."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in start[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else "utf-8-sig"


def decode_text(content: bytes) -> str:
    return re.sub(r"\r\n?", "\n", content.decode(encoding_of(content)))


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)
