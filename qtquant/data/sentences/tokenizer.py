"""A `tokenizer.json`, run by the `tokenizers` package."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from qtquant.data.source import Text
from qtquant.data.text import read_text
from qtquant.errors import DataError
from qtquant.findings import Code, Subject

if TYPE_CHECKING:
    from tokenizers import Encoding

TOKENIZER_KEY = Subject.setting("data.tokenizer")
_MOST_BYTES = 128 << 20
_WAY_OUT = "set data.tokenizer to the model's tokenizer.json"
# Most files store no padding. A decoder has no token for it either, and is padded with its end of text.
_PAD_TOKENS = (
    *("[PAD]", "<pad>", "<PAD>", "[pad]", "<|pad|>", "<|padding|>"),
    *("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"),
)


def tokenizer_error(path: Path, cause: str, details: str = "") -> DataError:
    return DataError(f"{path}: {cause}; {_WAY_OUT}", details, code=Code.BAD_TOKENIZER, subject=TOKENIZER_KEY)


class Tokenizer:
    """Safe to call from threads."""

    def __init__(self, path: Path) -> None:
        try:
            # It is an extra, and only text needs it.
            from tokenizers import Padding, Truncation
            from tokenizers import Tokenizer as Stored
        except ImportError as error:
            raise DataError(
                "text needs the tokenizers package, 1.0.1 or later: pip install 'tokenizers>=1.0.1'", repr(error)
            ) from error
        self.path, self._padding_of, self._truncation_of = path, Padding, Truncation
        if not path.is_file():
            raise tokenizer_error(path, "is a folder" if path.is_dir() else "there is no such tokenizer")
        with self._reporting("is no tokenizer.json, or is damaged"):
            stored = Stored.from_str(read_text(path, _MOST_BYTES))
            self._compiled = stored.compile()
        self.vocabulary_size = self._compiled.get_vocab_size()
        self.longest = stored.truncation.max_length if stored.truncation else None
        # Of what the file stores, the sides count and the lengths do not.
        self._padding, self._truncation = stored.padding or Padding(), stored.truncation or Truncation(1)
        named = (self._compiled.token_to_id(token) for token in _PAD_TOKENS)
        self.pad_id = stored.padding.pad_id if stored.padding else next((id_ for id_ in named if id_ is not None), None)

    def encode_whole(self, texts: Sequence[Text]) -> list["Encoding"]:
        """Neither cut nor padded."""
        with self._reporting("cannot encode the sentences"):
            return self._compiled.encode_batch(_as_inputs(texts), padding=None, truncation=None)

    def encode(self, texts: Sequence[Text], length: int) -> list["Encoding"]:
        """Cut or padded to that many tokens, the special ones included."""
        padding = self._padding_of(self._padding.direction, self.pad_id or 0, self._padding.pad_type_id, length=length)
        truncation = self._truncation_of(length, direction=self._truncation.direction)
        with self._reporting("cannot encode the sentences"):
            return self._compiled.encode_batch(_as_inputs(texts), padding=padding, truncation=truncation)

    @contextmanager
    def _reporting(self, cause: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, DataError) as error:
            reason = str(error).removeprefix(f"{self.path}: ").partition("\n")[0].partition(";")[0]
            raise tokenizer_error(self.path, f"{cause} ({reason})", repr(error)) from error


def _as_inputs(texts: Sequence[Text]) -> list[str | Text]:
    return [text[0] if len(text) == 1 else text for text in texts]
