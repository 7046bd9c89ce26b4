"""Models and large constants as files that the window and its workers share, so that only their names cross."""

import io
import pickle
import secrets
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from qtquant.errors import FileError
from qtquant.graph import Constant, Model
from qtquant.process.channel import Codec

# A smaller constant travels with whatever holds it.
_LEAST_BYTES = 16 << 10


class _ConstantFile(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]


class _ModelFile(NamedTuple):
    name: str


class _UnreadConstant(Constant):
    """Reads its file when its values are first asked for. The window never asks for most of them."""

    __slots__ = ("_folder", "file")

    def __init__(self, folder: Path, file: _ConstantFile) -> None:
        self._folder, self.file, self._id = folder, file, file.name

    def __getattr__(self, name: str) -> Any:
        if name != "array":
            raise AttributeError(name)
        try:
            content = (self._folder / self.file.name).read_bytes()
        except OSError as error:
            raise FileError(f"{self._folder}: the model's weights are gone from here; open it again") from error
        self.array = np.frombuffer(content, self.file.dtype).reshape(self.file.shape)
        return self.array


class Store(Codec):
    """One process's view of the folder. However often a model crosses, each side keeps one object for it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        self._models: WeakValueDictionary[str, Model] = WeakValueDictionary()
        self._model_names: WeakKeyDictionary[Model, str] = WeakKeyDictionary()
        self._constants: WeakValueDictionary[str, Constant] = WeakValueDictionary()
        # By identity, since equal constants may be several objects, any of which needs the file.
        self._stored: WeakValueDictionary[int, Constant] = WeakValueDictionary()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Store, (self.folder,)

    def dumps(self, value: object) -> bytes:
        with self._lock:
            return self._pickled(value, whole=None)

    def loads(self, message: bytes) -> Any:
        restore = self._restore

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, file: Any) -> object:
                return restore(file)

        with self._lock:
            return Unpickler(io.BytesIO(message)).load()

    def free_unused(self) -> None:
        """Deletes the files that nothing in this process refers to. Only the window may, and only between jobs.

        A worker that still holds such a model writes it again when it next sends it.
        """
        with self._lock:
            used = {*self._models, *(constant.id for constant in self._stored.values())}
            for path in self.folder.iterdir():
                if path.name not in used:
                    # On Windows a virus scanner may have it open. It then goes next time.
                    with suppress(PermissionError):
                        path.unlink()

    def _pickled(self, value: object, whole: Model | None) -> bytes:
        store, buffer = self, io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: object) -> object:
                if type(part) is _UnreadConstant or (type(part) is Constant and part.array.nbytes >= _LEAST_BYTES):
                    return store._put_constant(part)
                if type(part) is Model and part is not whole:
                    return store._put_model(part)
                return None

        Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
        return buffer.getvalue()

    def _put_model(self, model: Model) -> _ModelFile:
        name = self._model_names.setdefault(model, secrets.token_hex(8))
        self._models[name] = model
        if not (self.folder / name).exists():
            self._write(name, self._pickled(model, whole=model))
        return _ModelFile(name)

    def _put_constant(self, constant: Constant) -> _ConstantFile:
        self._stored[id(constant)] = self._constants[constant.id] = constant
        if not (self.folder / constant.id).exists():
            self._write(constant.id, constant.array.reshape(-1).view(np.uint8).data)
        if isinstance(constant, _UnreadConstant):
            return constant.file
        return _ConstantFile(constant.id, constant.array.dtype.str, constant.array.shape)

    def _write(self, name: str, content: bytes | memoryview) -> None:
        """A worker can be killed at any time, so a file gets its name only once it is whole."""
        draft = self.folder / f"draft-{secrets.token_hex(8)}"
        try:
            draft.write_bytes(content)
            draft.replace(self.folder / name)
        except OSError as error:
            # Another worker has written the same meanwhile, and Windows replaces no file that is being read.
            if (self.folder / name).exists():
                return
            raise FileError(f"{self.folder}: cannot keep the model's weights: {error.strerror}") from error

    def _restore(self, file: _ConstantFile | _ModelFile) -> Constant | Model:
        if isinstance(file, _ConstantFile):
            constant = self._constants.setdefault(file.name, _UnreadConstant(self.folder, file))
            self._stored[id(constant)] = constant
            return constant
        model = self._models.get(file.name)
        if model is None:
            model = self._models[file.name] = self.loads((self.folder / file.name).read_bytes())
            self._model_names[model] = file.name
        return model
