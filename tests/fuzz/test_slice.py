"""A quick slice of what `make fuzz` runs."""

import sys

import pytest

from qtquant.process.worker import Worker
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


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory in /proc")
@pytest.mark.parametrize("seed", range(3))
def test_damaged_files_are_read_or_refused_within_the_caps(seed):
    with Worker() as worker:
        assert 10 < run_capped(worker, read_mutations, seed, 300) < 300
