"""What is worth a look: findings gathered by kind, and what a run's figures show besides."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from qtquant.findings import Code, Finding, Remedy, Severity
from qtquant.graph import Compute
from qtquant.graph.layers import weights_of
from qtquant.measure.costs import Basis, Cost
from qtquant.measure.layers import LayerFigures
from qtquant.measure.run import Run
from qtquant.measure.task_score import Grade
from qtquant.recipe.layers import rule_name
from qtquant.session.exporting import arduino_findings
from qtquant.wording import counted, listed, percent_text, size_text
from qtquant.workspace.sides import Side

# A layer stands out from this share of the noise on, in percent, and from this many times an even share.
_LARGE_SHARE, _TIMES_EVEN_SHARE = 20, 2
_LARGEST_LAYERS = 3


class NextStep(Enum):
    """What helps, other than a change to the recipe. The values are titles."""

    FIND_FIT = "Find the best fit"
    ADD_SAMPLES = "Add samples…"
    RANK_LAYERS = "Find the layers at fault"
    SHOW_SAMPLES = "Show them"


@dataclass(frozen=True)
class Topic:
    # Each says the same of another subject.
    texts: tuple[str, ...]
    is_warning: bool = False
    is_good_news: bool = False
    layers: tuple[str, ...] = ()
    # Alternatives, the likeliest to help first.
    remedies: tuple[Remedy, ...] = ()
    next_step: NextStep | None = None


def gathered(findings: Iterable[Finding]) -> list[Topic]:
    """One topic for each kind of finding, the warnings first."""
    by_code: dict[Code, list[Finding]] = {}
    for finding in findings:
        by_code.setdefault(finding.code, []).append(finding)
    return sorted(map(_topic_of, by_code.values()), key=_urgency)


def _urgency(topic: Topic) -> tuple[bool, bool, bool]:
    return not topic.is_warning, not (topic.remedies or topic.next_step), topic.is_good_news


def _topic_of(findings: Sequence[Finding]) -> Topic:
    is_mend = findings[0].code is Code.MENDED
    return Topic(
        texts=tuple(f"Mended: {finding.text}" if is_mend else finding.text for finding in findings),
        is_warning=not is_mend and any(finding.severity is not Severity.NOTE for finding in findings),
        is_good_news=is_mend or findings[0].code in (Code.FITS, Code.EVENED),
        layers=tuple(dict.fromkeys(name for finding in findings for name in finding.layers)),
        remedies=_merged(remedy for finding in findings for remedy in _remedies_of(finding)),
    )


def _remedies_of(finding: Finding) -> tuple[Remedy, ...]:
    """A title that lists recipe keys, or leans on the finding's text, is too little for a button."""
    if finding.code is Code.PREPROCESSING:
        return tuple(replace(remedy, title="Use the suggested preprocessing") for remedy in finding.remedies)
    if finding.code is Code.OLD_RUNTIME:
        return tuple(replace(remedy, title="Convert for that port") for remedy in finding.remedies)
    undo = {"quantize.mend": False}
    return tuple(
        replace(each, title="Run without mending") if each.values == undo else each for each in finding.remedies
    )


def _merged(remedies: Iterable[Remedy]) -> tuple[Remedy, ...]:
    """Those of one title become one, which has the rules of them all."""
    by_title: dict[str, Remedy] = {}
    for remedy in remedies:
        first = by_title.get(remedy.title, remedy)
        added = [rule for rule in remedy.rules if rule not in first.rules]
        by_title[remedy.title] = Remedy(first.title, first.values, (*first.rules, *added))
    return tuple(by_title.values())


def verdict_topic(run: Run, *, has_samples: bool) -> Topic:
    """The verdict's sentence, with what would change it."""
    verdict = run.verdict
    cause = verdict.cause
    next_step = None
    if not has_samples:
        next_step = NextStep.ADD_SAMPLES
    elif cause and cause.code is Code.DOES_NOT_FIT:
        next_step = NextStep.FIND_FIT
    remedies = _remedies_of(cause) if cause and run.recipe else ()
    return Topic((verdict.text,), layers=cause.layers if cause else (), remedies=remedies, next_step=next_step)


def finding_topics(run: Run) -> list[Topic]:
    """With what an export for its board would warn of."""
    return gathered([*run.findings_beside_verdict, *(arduino_findings(run.model, run.recipe) if run.recipe else ())])


def run_topics(result: Side, original: Side) -> list[Topic]:
    """All but what the verdict says."""
    run = result.run
    assert run is not None
    topics = [
        *finding_topics(run),
        *_of_flash(run),
        *_of_own_ram_limit(run),
        *_of_errors(result, original),
        *_of_answers(run),
        *_of_storage(run),
    ]
    if run.requirement.sentence:
        topics.append(Topic((run.requirement.sentence,)))
    return sorted(topics, key=_urgency)


def changed_answers(run: Run) -> int:
    answers = run.measurement.answers
    if not (answers and answers.classes and answers.original_classes) or len(answers.classes) != len(answers.sqnr_db):
        return 0
    return sum(ours != theirs for ours, theirs in zip(answers.classes, answers.original_classes, strict=True))


def _of_answers(run: Run) -> Iterator[Topic]:
    if changed := changed_answers(run):
        text = f"{changed:,} of {counted(run.measurement.samples, 'sample')} got another answer than the original's"
        yield Topic((text,), next_step=NextStep.SHOW_SAMPLES)


def stored_widths(run: Run) -> dict[str, int]:
    """By layer, the bits that each of its weights takes in the file, where that is more than it needs."""
    graph, needed = run.by_layer.main, {layer.name: layer.weight_bits or 8 for layer in run.layers}
    widths = {node.name: weights.dtype.bits for node in graph.nodes if (weights := weights_of(graph, node))}
    return {name: bits for name, bits in widths.items() if needed.get(name, 8) < bits <= 8}


def _of_storage(run: Run) -> Iterator[Topic]:
    told = {name for finding in run.findings if finding.code is Code.UNPACKED for name in finding.layers}
    layers = [name for name in stored_widths(run) if name not in told]
    # An NPU's compiler packs the weights in its own way.
    if run.recipe and not run.recipe.profile.accelerator and layers:
        text = (
            f"The weights of {counted(len(layers), 'layer')} take more bits in the file than they need, "
            f"because {run.recipe.profile.title} has no kernel for them packed any tighter"
        )
        yield Topic((text,), layers=tuple(layers))


def _of_flash(run: Run) -> Iterator[Topic]:
    """Where it is short, what takes it."""
    footprint, budgets = run.measurement.footprint, run.measurement.budgets
    if not (footprint and budgets and run.layers) or budgets.flash is None or footprint.flash <= budgets.flash:
        return
    largest = sorted(run.layers, key=lambda layer: -layer.bytes)[:_LARGEST_LAYERS]
    sizes = listed(f"'{layer.name}' ({size_text(layer.bytes)})" for layer in largest)
    text = f"{size_text(footprint.flash - budgets.flash)} of flash must go. The most is taken by {sizes}"
    next_step = NextStep.FIND_FIT if run.recipe else None
    yield Topic((text,), is_warning=True, layers=tuple(layer.name for layer in largest), next_step=next_step)


def _of_own_ram_limit(run: Run) -> Iterator[Topic]:
    """Where the board has the RAM, and only the limit that was typed stands in the way."""
    footprint, device = run.measurement.footprint, run.recipe.device if run.recipe else None
    if footprint is None or device is None or device.ram is None or footprint.ram <= device.ram:
        return
    if (board := device.found_board()) and footprint.ram <= board.ram_for_model:
        kibibytes = math.ceil(footprint.ram / 1024)
        text = f"The limit of {size_text(device.ram)} is your own; the board leaves it {size_text(board.ram_for_model)}"
        yield Topic((text,), remedies=(Remedy(f"Allow it {kibibytes:,} KiB", {"device.ram": 1024 * kibibytes}),))


def _of_errors(result: Side, original: Side) -> Iterator[Topic]:
    run, errors = result.run, result.costs.get(Cost.ERROR)
    if run is None or errors is None or not any(errors.by_layer.values()):
        return
    score = run.measurement.task
    lost_accuracy = score is not None and score.grade is not Grade.GOOD and score.falls_short
    if errors.basis is not Basis.OUTPUT_SHARE:
        if lost_accuracy:
            text = "A few layers often cause most of a loss, and can be given more bits"
            yield Topic((text,), next_step=NextStep.RANK_LAYERS)
        return
    worst = max(run.layers, key=lambda layer: errors.by_layer.get(layer.name, 0))
    share = errors.by_layer[worst.name]
    if share < max(_LARGE_SHARE, _TIMES_EVEN_SHARE * 100 / len(errors.by_layer)):
        return
    node = next(node for node in run.by_layer.main.nodes if node.name == worst.name)
    name = rule_name(node, original.model)
    yield Topic(
        (f"'{worst.name}' causes {percent_text(share)} of the error at the outputs",),
        is_warning=lost_accuracy,
        layers=(worst.name,),
        remedies=tuple(_widenings(worst, name, run, may_float=lost_accuracy)) if name else (),
    )


def _widenings(layer: LayerFigures, name: str, run: Run, *, may_float: bool) -> Iterator[Remedy]:
    """The cheapest first."""
    if (recipe := run.recipe) is None:
        return
    if (layer.weight_bits or 8) < 8 and recipe.quantize.has_integer_weights:
        yield Remedy("Give it 8-bit weights", rules=({"match": name, "weight_bits": 8},))
    if not run.measurement.has_ram_to_double:
        return
    target = recipe.profile
    if layer.precision == "int8" and 16 in target.activation_bits and target.has_kernel(layer.op, Compute.INT16):
        yield Remedy("Give it 16 bits", rules=({"match": name, "precision": "int16"},))
    if may_float and not target.npu_kernels:
        yield Remedy("Keep it in float", rules=({"match": name, "precision": "float"},))
