import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
if "WINDIR" in os.environ:
    # There, that platform finds no fonts by itself.
    os.environ.setdefault("QT_QPA_FONTDIR", str(Path(os.environ["WINDIR"]) / "Fonts"))
# No test is to lean on another's imports, or to leave any in the home folder.
os.environ["QTQUANT_CACHE"] = "off"
# Tests run side by side, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


@pytest.fixture(scope="session")
def corpus():
    """Real models and data. They are not ours to ship, so the tests that need them skip without them."""
    if not CORPUS.is_dir():
        pytest.skip("there is no shared/corpus folder beside the clone")
    return CORPUS


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A small classifier as a `.tflite`, with calibration and measuring samples labelled by its own answers."""
    import numpy as np

    from tests.nets import outputs_of, random_batch, save, small_cnn

    folder, model = tmp_path_factory.mktemp("files"), small_cnn()
    for name, seed in (("calibration", 1), ("evaluation", 2)):
        batch = random_batch(model, 96, seed)
        np.savez(folder / f"{name}.npz", x=batch["x"][:, 0], y=outputs_of(model, batch)[0].argmax(-1).ravel())
    return SimpleNamespace(
        model=save(model, folder / "small.tflite"),
        calibration=folder / "calibration.npz",
        evaluation=folder / "evaluation.npz",
    )
