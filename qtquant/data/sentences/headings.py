"""The headings under which tables keep sentences."""

import re

from qtquant.data.spreadsheet import Row

_SINGLE = (
    *("text", "sentence", "texts", "sentences", "review", "comment", "tweet", "message", "utterance", "prompt"),
    *("question", "query", "content", "body", "document", "input"),
)
_PAIRS = (
    *((f"{word}1", f"{word}2") for word in ("text", "sentence", "question")),
    *((f"{word}a", f"{word}b") for word in ("text", "sentence")),
    *((first, second) for first in ("question", "query") for second in ("sentence", "context", "passage", "document")),
    ("text", "textpair"),
    ("premise", "hypothesis"),
)
_ALL = {*_SINGLE, *(heading for pair in _PAIRS for heading in pair)}


def is_text_heading(cell: str) -> bool:
    return _plain(cell) in _ALL


def headed_texts(header: Row) -> list[tuple[int, ...]]:
    """The column, or the pair of columns, that is headed like sentences. Several if they are as likely."""
    headings = list(map(_plain, header.cells))
    for first, second in _PAIRS:
        if first in headings and second in headings:
            return [(headings.index(first), headings.index(second))]
    for likely in (("text",), ("sentence",), _SINGLE):
        if found := [(column,) for column, heading in enumerate(headings) if heading in likely]:
            return list(found)
    return []


def _plain(cell: str) -> str:
    return re.sub(r"[\s_-]", "", cell.casefold())
