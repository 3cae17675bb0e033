"""Phrases that the command line and the report share."""


def counted(number: int, noun: str) -> str:
    """As in "1 class" and "2,000 labelled samples"."""
    ending = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending * (number != 1)}"
