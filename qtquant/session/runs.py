"""Making a run of a conversion, and measuring runs on a session's samples."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from qtquant.backends.choice import backend_for
from qtquant.data import Samples
from qtquant.errors import DataError, ModelError
from qtquant.findings import Code, Finding
from qtquant.importers import Source
from qtquant.measure.diagnosis import unlike_ranges
from qtquant.measure.exam import Exam
from qtquant.measure.layers import static_figures, with_instructions
from qtquant.measure.measurement import describe, with_peak_at
from qtquant.measure.run import Run
from qtquant.measure.sizes import open_inputs
from qtquant.passes.conversion import Conversion
from qtquant.passes.records import WeightSizes, product_of
from qtquant.session import caveats
from qtquant.session.inputs import SessionInputs
from qtquant.session.measuring import Measuring
from qtquant.session.samples import Role

_log = logging.getLogger(__name__)
# So many samples have been run already, to recognize the task.
_GLANCE = 16
# Where those leave open whether the file is ruined, it is measured on this many.
_SECOND_LOOK = 128


class Detail(Enum):
    """How much is measured of a result. It never changes the result."""

    # Only the file is wanted. Without evaluation samples, a few calibration samples show whether it is ruined.
    FILE = auto()
    # Without evaluation samples, all the calibration samples measure it.
    FIGURES = auto()
    # Each layer is measured too.
    LAYERS = auto()


def measure_conversion(
    inputs: SessionInputs,
    title: str,
    source: Source,
    conversion: Conversion,
    input_findings: Sequence[Finding],
    detail: Detail,
) -> Run:
    file, float_model, target = conversion.file, conversion.float_model, inputs.recipe.profile
    calibration, layers = inputs.samples(Role.CALIBRATION), []
    if detail is Detail.LAYERS:
        by_layer = (conversion.untiled_file or file).model
        layers = static_figures(float_model, by_layer, product_of(conversion.steps, WeightSizes))
        layers = with_instructions(layers, backend_for(target).instructions_by_node(file.model))
    run = Run(
        title=title,
        file=file,
        untiled=conversion.untiled_file,
        model=conversion.untiled_model,
        float_model=float_model,
        measurement=describe(file, target),
        original=describe(source.file, target),
        layers=tuple(layers),
        recipe=conversion.recipe,
        records=conversion.steps,
        input_findings=tuple(input_findings),
        measuring_findings=source.original.findings,
        calibration_checksums=tuple(calibration.checksums.tolist()) if calibration else (),
    )
    is_glance = detail is Detail.FILE and inputs.measuring_role is Role.CALIBRATION
    run = _glanced(inputs, run, source) if is_glance else measured(inputs, run, source)
    if (is_glance or not inputs.data) and not open_inputs(file.model.main):
        # The original's peak is to be set beside the result's, so it is taken at the result's shapes.
        shapes = [file.model.main.tensors[name].shape for name in file.model.main.inputs]
        run = replace(run, original=with_peak_at(run.original, source.file.model, shapes))
    for finding in run.findings:
        _log.info("Finding %s: %s", finding.code.value, finding.text)
    return run


def measure_again(inputs: SessionInputs, run: Run) -> Run:
    samples = inputs.samples(inputs.measuring_role)
    notes = caveats.of_stand_in(inputs.source)
    try:
        if run.is_of_earlier_model:
            raise ModelError("the model that it was made from is gone")
        own = inputs.at_shapes_of(run)
        run = measured(own, run, own.traced())
        notes += caveats.of_shapes(own.samples(inputs.measuring_role), samples)
    except (DataError, ModelError) as error:
        # Images can be read at any size, and arrays only at their own.
        run = run.unmeasured(Finding(Code.NOT_RUN, f"not measured on these samples: {error}"))
    if run.recipe and samples:
        notes += caveats.of_preprocessing(run.recipe.data, inputs.recipe.data)
    # They are the same samples as the other runs', whatever shape they were read at.
    measurement = replace(run.measurement, samples_id=inputs.measuring_id(samples) if samples else "")
    return replace(run, measurement=measurement, measuring_findings=(*run.measuring_findings, *notes))


def measured(inputs: SessionInputs, run: Run, source: Source) -> Run:
    measuring = measuring_on(inputs, source, inputs.samples(inputs.measuring_role))
    return _with_caveats(inputs, measuring.of_run(run), measuring)


def _glanced(inputs: SessionInputs, run: Run, source: Source) -> Run:
    """Scored on a few calibration samples, to catch a ruined file. Only a device's backend takes other figures."""
    samples = inputs.samples(Role.CALIBRATION)
    sizes_models = backend_for(inputs.recipe.profile).sizes_models or inputs.recipe.device.has_budgets
    if samples is None:
        return measured(inputs, run, source) if sizes_models else run
    for count in (_GLANCE, _SECOND_LOOK):
        measuring = measuring_on(inputs, source, samples.at_most(count).as_part_of(samples))
        scored = measuring.of_run(run) if sizes_models else measuring.scores_of(run)
        if len(samples) <= count or not any(score.may_be_ruined for score in scored.measurement.scores):
            break
    return _with_caveats(inputs, scored, measuring)


def measuring_on(inputs: SessionInputs, source: Source, samples: Samples | None) -> Measuring:
    exam, findings = None, inputs.sample_findings(Role.EVALUATION)
    if samples:
        exam = _exam(inputs, source, samples)
        findings += exam.job.findings
    caches = inputs.caches
    return Measuring(source, exam, inputs.recipe, findings, caches.original, caches.steps.memo, inputs.progress)


def _exam(inputs: SessionInputs, source: Source, samples: Samples) -> Exam:
    cache = inputs.caches.original
    of_samples = samples.fingerprint, dict(samples.shapes), dict(samples.class_names), samples.description
    key = source.id, source.original.findings, of_samples, inputs.recipe.task, inputs.metric
    if cache.exam is None or cache.exam[0] != key:
        cache.exam = key, Exam(source.original, samples, inputs.job(inputs.measuring_role), inputs.recipe.task)
    return cache.exam[1]


def _with_caveats(inputs: SessionInputs, run: Run, measuring: Measuring) -> Run:
    """With what is to be said of its measuring samples beside its calibration samples."""
    samples = measuring.samples
    if samples is None:
        return run
    findings = list(run.measuring_findings)
    if run.recipe:
        # Other preprocessing gives the same samples other checksums, so those of today count too.
        calibration = inputs.calibration_under(run.recipe.data.holdout)
        checksums = [*run.calibration_checksums, *(calibration.checksums.tolist() if calibration else ())]
        is_alone = Role.EVALUATION not in inputs.data
        findings += caveats.of_overlap(samples, checksums, can_hold_out=is_alone and not run.recipe.data.holdout)
        if calibration and not is_alone:
            clips = run.recipe.quantize.mode == "integer"
            findings += unlike_ranges(calibration, samples, clips=clips)
    measurement = replace(run.measurement, samples_id=inputs.measuring_id(samples))
    return replace(run, measurement=measurement, measuring_findings=tuple(findings), measured_on=samples.description)
