"""Small phrases that messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def shape_text(shape: Sequence[int]) -> str:
    return "×".join("?" if size < 0 else str(size) for size in shape) or "scalar"


def size_text(size: float) -> str:
    """In binary units: "512 B", "14.2 KiB"."""
    # The command prints with this module, and starts faster without pydantic.
    from pydantic import ByteSize

    return ByteSize(round(size)).human_readable(separator=" ")


def number_text(value: float) -> str:
    """To three digits, with a true minus sign."""
    sign, size = "−" if value < 0 else "", abs(value)
    # From 999.5, three digits would round to "1e+03".
    digits = f"{size:,.0f}" if 999.5 <= size < 1e7 else f"{size:.3g}"
    return sign + digits


def time_text(milliseconds: float) -> str:
    """To about the two digits that an estimate has."""
    amount, unit = (milliseconds, "ms") if milliseconds < 999.5 else (milliseconds / 1000, "s")
    return f"{amount:.2g} {unit}" if amount < 10 else f"{amount:,.0f} {unit}"


def percent_text(percent: float) -> str:
    """With a decimal only where it matters: "34%", "2.5%", "<0.1%"."""
    if 0 < percent < 0.05:
        return "<0.1%"
    return f"{percent:.1f}%" if 0 < percent < 9.95 else f"{percent:,.0f}%"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause to end a message with, or nothing when no known word is close."""
    close = get_close_matches(word, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def printable(text: str) -> str:
    """On one line, and without the control characters by which a name could drive a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def capitalized(text: str) -> str:
    """For the start of a sentence. A word such as "mAP50", which has capitals of its own, stays as it is."""
    return text if text[1:2].isupper() else text[:1].upper() + text[1:]
