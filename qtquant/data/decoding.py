"""Reading many files of one sample each."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from qtquant.data import images
from qtquant.data.arrays import read_npy_sample
from qtquant.data.column import Column, Spool
from qtquant.data.samples import choice
from qtquant.data.source import Wanted
from qtquant.data.truth import Frame
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Subject
from qtquant.numerics.arrays import Array
from qtquant.process.threads import in_threads
from qtquant.progress import Progress
from qtquant.wording import counted, listed, shape_text

_DECODED_TOGETHER = 16


@dataclass(frozen=True)
class Decoded:
    column: Column
    # The positions of the files that were chosen and could be read.
    kept: list[int]
    frames: list[Frame]
    # They name the files that could not be read.
    findings: tuple[Finding, ...]


def decode_files(
    origin: Path, paths: Sequence[Path], wanted: Wanted, progress: Progress, *, are_images: bool
) -> Decoded:
    """Passes over unreadable files, but raises if all are, or if the readable ones differ in shape."""
    count = wanted.settings.max_samples or len(paths)
    chosen = range(len(paths))[:count] if wanted.in_a_row else choice(len(paths), count).tolist()
    # Around all the threads, since they share the filters.
    with warnings.catch_warnings():
        # Pillow warns of damaged tags in files whose pixels it reads, and raises where it cannot read those.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        decode = images.decoder(origin, paths, wanted.pattern, wanted.settings) if are_images else _decode_npy
        return _decode_chosen(origin, paths, chosen, decode, progress)


def _decode_npy(path: Path) -> tuple[Array, Frame]:
    return read_npy_sample(path), Frame()


def _decode_chosen(
    origin: Path,
    paths: Sequence[Path],
    chosen: Sequence[int],
    decode: Callable[[Path], tuple[Array, Frame]],
    progress: Progress,
) -> Decoded:
    def attempt(position: int) -> tuple[Array, Frame] | DataError | OSError:
        try:
            return decode(paths[position])
        except (DataError, OSError) as error:
            return error

    spool = Spool()
    kept: list[int] = []
    frames, problems = [], []
    first_sample = None
    # A few at a time, so that decoded samples do not pile up in memory and a stop takes effect soon.
    for start in progress.each(range(0, len(chosen), _DECODED_TOGETHER)):
        positions = chosen[start : start + _DECODED_TOGETHER]
        for position, outcome in zip(positions, in_threads(attempt, positions), strict=True):
            path = paths[position]
            if isinstance(outcome, Exception):
                reason = str(outcome).removeprefix(f"{path}: ")
                problems.append(f"{path.name} ({reason})")
                continue
            sample, frame = outcome
            if first_sample is None:
                first_sample = sample
            elif sample.shape != first_sample.shape:
                raise DataError(
                    f"{path}: is {shape_text(sample.shape)}, "
                    f"but {paths[kept[0]].name} is {shape_text(first_sample.shape)}"
                )
            kept.append(position)
            frames.append(frame)
            spool.write(sample.tobytes())
    if first_sample is None:
        raise DataError(f"{paths[0].parent}: no file can be read: {listed(problems, most=2)}")
    findings = []
    if problems:
        text = f"{counted(len(problems), 'unreadable file')} left out: {listed(problems)}"
        findings.append(Finding(Code.UNREADABLE_SAMPLES, text, Subject.samples(str(origin))))
    return Decoded(spool.column(first_sample.shape, first_sample.dtype), kept, frames, tuple(findings))
