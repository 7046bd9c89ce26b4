"""Constants in memory-mapped files that the window and its worker share, so that only references cross."""

import io
import mmap
import pickle
import secrets
import threading
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from qtquant.errors import FileError
from qtquant.graph import Constant, Model
from qtquant.process.channel import Codec

# A mapping holds a file descriptor, so many constants share one sparse file.
_SEGMENT_BYTES = 128 << 20
_ALIGNMENT = 64


class _Place(NamedTuple):
    id: str
    segment: str
    offset: int
    dtype: str
    shape: tuple[int, ...]


class Store(Codec):
    """One process's view of the folder. Each process writes only to files of its own, so none locks another.

    A model is stored too, once: however often it crosses, each side keeps one object for it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        self._places: dict[str, _Place] = {}
        self._constants: dict[str, Constant] = {}
        self._maps: dict[str, mmap.mmap] = {}
        self._model_places: WeakKeyDictionary[Model, _Place] = WeakKeyDictionary()
        self._models: WeakValueDictionary[str, Model] = WeakValueDictionary()
        self._segment, self._used, self._capacity = "", 0, 0

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Store, (self.folder,)

    def dumps(self, value: object) -> bytes:
        with self._lock:
            return self._pickled(value, None)

    def loads(self, message: bytes) -> Any:
        resolve = self._resolve

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, reference: Any) -> object:
                return resolve(*reference)

        with self._lock:
            return Unpickler(io.BytesIO(message)).load()

    def _pickled(self, value: object, whole: Model | None) -> bytes:
        store, buffer = self, io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: object) -> object:
                if type(part) is Constant and part.array.size:
                    return False, store._put(part)
                if type(part) is Model and part is not whole:
                    return True, store._put_model(part)
                return None

        Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
        return buffer.getvalue()

    def _put_model(self, model: Model) -> _Place:
        if model not in self._model_places:
            place = self._put(Constant(np.frombuffer(self._pickled(model, model), np.uint8)))
            self._model_places[model] = place
            self._models.setdefault(place.id, model)
        return self._model_places[model]

    def _put(self, constant: Constant) -> _Place:
        if constant.id not in self._places:
            array = constant.array
            try:
                offset = self._append(array.reshape(-1).view(np.uint8).data)
            except OSError as error:
                raise FileError(f"{self.folder}: cannot keep the model's weights: {error.strerror}") from error
            self._places[constant.id] = _Place(constant.id, self._segment, offset, array.dtype.str, array.shape)
        return self._places[constant.id]

    def _append(self, content: memoryview) -> int:
        if self._used + len(content) > self._capacity:
            name, capacity = secrets.token_hex(4), max(_SEGMENT_BYTES, len(content))
            with (self.folder / name).open("xb") as file:
                file.truncate(capacity)
            self._segment, self._used, self._capacity = name, 0, capacity
        offset = self._used
        # Written through the file: on a full disk, writing through a mapping would kill the process.
        with (self.folder / self._segment).open("r+b") as file:
            file.seek(offset)
            file.write(content)
        self._used += -(-len(content) // _ALIGNMENT) * _ALIGNMENT
        return offset

    def _resolve(self, is_model: bool, place: _Place) -> Constant | Model:
        if not is_model:
            return self._constant(place)
        model = self._models.get(place.id)
        if model is None:
            model = self._models[place.id] = self.loads(self._constant(place).array.tobytes())
            self._model_places[model] = place
        return model

    def _constant(self, place: _Place) -> Constant:
        if place.id not in self._constants:
            if place.segment not in self._maps:
                with (self.folder / place.segment).open("rb") as file:
                    self._maps[place.segment] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            array = np.ndarray(place.shape, place.dtype, self._maps[place.segment], place.offset)
            self._constants[place.id] = Constant(array, place.id)
            self._places.setdefault(place.id, place)
        return self._constants[place.id]
