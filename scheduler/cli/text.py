"""Keeps users' text from acting on a terminal."""


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
