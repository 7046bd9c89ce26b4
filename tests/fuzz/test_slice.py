"""A quick slice of what `make fuzz` runs."""

import sys

import pytest

from qtquant.backends.micro import is_installed
from qtquant.process.worker import Worker
from tests.fuzz import micro
from tests.fuzz.capped import outcomes_of, run_capped
from tests.fuzz.conversions import Verdict, presets_for
from tests.fuzz.mutations import read_mutations


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


@pytest.mark.parametrize("seed", range(16))
def test_a_random_model_converts_soundly(worker, seed):
    outcomes = outcomes_of(worker, seed, presets_for(seed, 4))
    assert len(outcomes) == 4
    assert [outcome for outcome in outcomes if outcome.verdict is not Verdict.SOUND] == []


@pytest.mark.skipif(not is_installed(), reason="tflite-micro is not installed")
@pytest.mark.parametrize("seed", range(16, 22))
def test_a_random_model_follows_its_source_on_micro(worker, seed):
    (outcome,) = outcomes_of(worker, seed, ["int8"], micro.judge_seed)
    assert outcome.verdict is Verdict.SOUND, outcome.detail


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory in /proc")
@pytest.mark.parametrize("seed", range(3))
def test_damaged_files_are_read_or_refused_within_the_caps(seed):
    with Worker() as worker:
        assert 10 < run_capped(worker, read_mutations, seed, 300) < 300
