import pytest

from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.workspace import jobs
from qtquant.workspace.document import Document
from tests.nets import save, small_cnn


class Work:
    """A document on a small model, with the window's jobs done in this process."""

    def __init__(self, path):
        self.path, self.document = path, Document()
        self.train(seed=0)
        self.document.open(jobs.open_model(path, False, progress=SILENT), Recipe.preset("float16"))

    def train(self, seed):
        save(small_cnn(seed=seed), self.path)

    def reload(self):
        self.document.reload(jobs.open_model(self.path, False, progress=SILENT))

    def run(self):
        self.document.add(jobs.convert(self.document.inputs(), None, progress=SILENT))
        return self.document.current


@pytest.fixture
def work(tmp_path):
    return Work(tmp_path / "model.tflite")
