import os
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil
import pytest

from qtquant.errors import DataError, RunError
from qtquant.process.worker import Worker
from qtquant.progress import Progress, Stopped
from tests.process import jobs


@pytest.fixture
def worker():
    with Worker() as worker:
        yield worker


class StopAtPost(Progress):
    is_live = True

    def __init__(self, worker):
        self.worker = worker

    def post(self, event):
        self.worker.stop()


def test_progress_partial_results_and_the_result_arrive(worker):
    class Record(Progress):
        is_live = True

        def begin(self, task):
            seen.append(task)

        def advance(self, done, total):
            seen.append((done, total))

        def post(self, event):
            posted.append(event)

    seen, posted = [], []
    assert worker.run(jobs.count, 3, progress=Record()) == 3
    assert (seen[0], seen[-1], posted) == ("Count", (3, 3), [0, 1, 2])


def test_an_error_keeps_its_type_and_details(worker):
    with pytest.raises(DataError, match="no samples") as caught:
        worker.run(jobs.refuse)
    assert caught.value.details == "the details"


def test_a_bug_is_one_line_with_the_traceback_on_request(worker):
    with pytest.raises(RunError, match=r"internal error.*ZeroDivisionError") as caught:
        worker.run(jobs.divide)
    assert "in divide" in caught.value.details


def test_a_crash_names_the_task_and_the_next_job_runs(worker):
    with pytest.raises(RunError, match="crashed in native code during 'Calibrate'") as caught:
        worker.run(jobs.abort)
    assert "last words" in caught.value.details
    assert worker.run(jobs.echo, 5) == 5


def test_a_job_that_ignores_stop_is_killed(worker):
    with pytest.raises(Stopped):
        worker.run(jobs.hang, progress=StopAtPost(worker))
    assert worker.pid is None
    assert worker.run(jobs.count, 2) == 2


def test_stop_does_not_reach_the_next_job(worker):
    with pytest.raises(Stopped):
        worker.run(jobs.loop, progress=StopAtPost(worker))
    assert worker.run(jobs.count, 2) == 2


def test_a_job_that_carries_on_is_left_to_finish(worker):
    assert worker.run(jobs.train, progress=StopAtPost(worker)) == "best so far"


@pytest.mark.skipif(sys.platform != "linux", reason="waits on a pidfd")
def test_the_worker_dies_with_its_parent():
    script = (
        "from qtquant.process.worker import Worker; from qtquant.progress import Progress;"
        "from tests.process import jobs; progress = Progress(); progress.post = lambda pid: print(pid, flush=True);"
        "progress.is_live = True; Worker().run(jobs.hang, progress=progress)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as app:
        child = os.pidfd_open(int(app.stdout.readline()))
        app.kill()
    assert select.select([child], [], [], 30)[0]
    os.close(child)


def test_stop_ends_a_worker_that_does_not_read_its_job(worker):
    worker.run(jobs.echo, 0)
    psutil.Process(worker.pid).suspend()
    with ThreadPoolExecutor(1) as pool:
        # More than any system's pipe holds.
        job = pool.submit(worker.run, jobs.echo, bytes(8 << 20))
        while not wait([job], timeout=0.1).done:
            worker.stop()
    assert isinstance(job.exception(), Stopped)
    assert worker.run(jobs.echo, 5) == 5
