"""Text that came from a drone or a publisher."""


def printable(text: str) -> str:
    """Spells out control characters, which XML forbids and terminals obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
