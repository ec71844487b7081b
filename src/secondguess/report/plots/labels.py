"""A user's words as Matplotlib text. Every name or value that is drawn goes through here."""

from collections import Counter
from collections.abc import Iterable

from secondguess.report.text import printable

USUAL_LENGTH = 28


def label(value: object, length: int = USUAL_LENGTH) -> str:
    """On one line, cut in the middle if too long, and never read as a formula."""
    return shortened(printable(str(value)), length).replace("$", r"\$")


def shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    tail = (length - 1) // 3
    return f"{text[: length - 1 - tail].rstrip()}…{text[len(text) - tail :].lstrip()}"


def labels(values: Iterable[object], length: int = USUAL_LENGTH) -> list[str]:
    """As ``label``, with their positions added to those that would look alike."""
    texts = [label(value, length) for value in values]
    counts = Counter(texts)
    return [text if counts[text] == 1 else f"{text} ({i})" for i, text in enumerate(texts, 1)]
