"""Fit text of any kind into the room that a plot has for it."""

import textwrap
import unicodedata

_UNBROKEN_P = "p\0=\0"


def printable(text: str) -> str:
    """Write out the characters that no font draws and no SVG may hold."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text
    )


def width(text: str) -> float:
    """Estimate the width of a line, in average characters."""
    return sum(
        1.8
        if unicodedata.east_asian_width(c) in "WF" or c in "MWmw@%"
        else 1.3
        if c.isupper()
        else 1
        for c in text
    )


def shortened(text: str, room: float) -> str:
    """Cut the middle out of a long name, since names most often differ at their ends."""
    text = printable(text)
    if width(text) <= room:
        return text
    cuts = (f"{text[: n - n // 2]}…{text[-(n // 2) :]}" for n in range(int(room), 1, -1))
    return next((cut for cut in cuts if width(cut) <= room), "…")


def wrapped(text: str, room: float, most_lines: int = 3) -> str:
    """Wrap each line of ``text`` to at most ``most_lines``, shortening any overlong word."""
    lines = []
    for part in text.split("\n"):
        part = " ".join(shortened(word, room - 2) for word in part.split(" "))
        part = part.replace("p = ", _UNBROKEN_P)
        for columns in range(max(8, int(room)), 7, -1):
            found = textwrap.wrap(part, columns, max_lines=most_lines, placeholder=" …")
            if all(width(line) <= room + 2 for line in found):
                break
        lines += found
    return "\n".join(lines).replace(_UNBROKEN_P, "p = ")
