"""What the user is told, as values. Code acts on a finding's code and remedies; its text is only shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any


class Severity(Enum):
    # To bear in mind when reading the figures.
    NOTE = "note"
    # The result is not all that was asked for, or an input is doubtful.
    WARNING = "warning"
    # The work ended without a result.
    ERROR = "error"


class Code(Enum):
    """The values appear in reports and projects, so they never change. `docs/findings.md` explains each."""

    # The model.
    BAD_MODEL = "bad_model"
    UNTRUSTED_CODE = "untrusted_code"
    ALREADY_QUANTIZED = "already_quantized"
    ALREADY_COMPILED = "already_compiled"
    FIXED_BATCH = "fixed_batch"
    KEEPS_STATE = "keeps_state"
    OPEN_SIZES = "open_sizes"
    CHANNELS_LAST = "channels_last"
    BRANCH_FIXED = "branch_fixed"
    INTEGER_WIDTH = "integer_width"
    UNROLLED = "unrolled"
    TRANSFORMER = "transformer"
    WIDENED_WEIGHTS = "widened_weights"
    IMPORT_UNCHECKED = "import_unchecked"
    SOURCE_NOT_RUN = "source_not_run"
    FILE_CHANGED = "file_changed"
    FILE_MISSING = "file_missing"

    # The samples.
    BAD_SAMPLES = "bad_samples"
    NO_SAMPLES = "no_samples"
    FEW_SAMPLES = "few_samples"
    UNIFORM_SAMPLES = "uniform_samples"
    UNREADABLE_SAMPLES = "unreadable_samples"
    UNUSED_SAMPLES = "unused_samples"
    UNUSED_COLUMNS = "unused_columns"
    UNLABELLED_SAMPLES = "unlabelled_samples"
    UNUSABLE_LABELS = "unusable_labels"
    CLASS_ORDER = "class_order"
    INPUT_RANGE = "input_range"
    PREPROCESSING = "preprocessing"
    NARROW_CALIBRATION = "narrow_calibration"
    INPUTS_SPARED = "inputs_spared"
    RANDOM_SAMPLES = "random_samples"
    NO_TOKENIZER = "no_tokenizer"
    BAD_TOKENIZER = "bad_tokenizer"
    CUT_SENTENCES = "cut_sentences"
    TEXT_ASSUMED = "text_assumed"
    PADDING = "padding"

    # The conversion.
    BAD_RECIPE = "bad_recipe"
    BUDGET_NOT_MET = "budget_not_met"
    FUSION_INCOMPLETE = "fusion_incomplete"
    LEFT_IN_FLOAT = "left_in_float"
    MENDED = "mended"
    EVENED = "evened"
    RUINED = "ruined"
    UNLIKE_RANGES = "unlike_ranges"
    GRID_CHANGED = "grid_changed"
    SETTING_NOT_HONOURED = "setting_not_honoured"
    UNCOMPENSATED = "uncompensated"
    LAYERS_SPARED = "layers_spared"
    TILED = "tiled"
    SEARCH_STOPPED = "search_stopped"
    TRAINING_INCOMPLETE = "training_incomplete"
    TRAINING_NO_GAIN = "training_no_gain"
    CONVERSION_FAILED = "conversion_failed"

    # The written file.
    FAR_FROM_SOURCE = "far_from_source"
    FLOAT_MISMATCH = "float_mismatch"
    NO_KERNEL = "no_kernel"
    NEEDS_XNNPACK = "needs_xnnpack"
    NOT_FOR_MEDIAPIPE = "not_for_mediapipe"
    NO_CLASS_NAMES = "no_class_names"
    NOT_RUN_ON_TARGET = "not_run_on_target"
    PIXEL_INPUT = "pixel_input"
    OTHER_TARGET = "other_target"
    OLD_RUNTIME = "old_runtime"
    ON_CPU = "on_cpu"
    NOT_RUN = "not_run"
    RUN_FAILED = "run_failed"
    MISSING_RUNTIME = "missing_runtime"
    FITS = "fits"
    FIT_UNKNOWN = "fit_unknown"
    DOES_NOT_FIT = "does_not_fit"

    # The figures.
    MEASURED_ON_CALIBRATION = "measured_on_calibration"
    SHARED_SAMPLES = "shared_samples"
    OTHER_PREPROCESSING = "other_preprocessing"
    OTHER_SHAPES = "other_shapes"
    OTHER_MODEL = "other_model"

    # The verdict.
    HEAD_RECOGNIZED = "head_recognized"
    UNSURE_TASK = "unsure_task"
    UNKNOWN_TASK = "unknown_task"
    CANNOT_RUN = "cannot_run"
    ACCURACY_LOST = "accuracy_lost"
    UNSETTLED = "unsettled"

    # Everything else.
    BAD_FILE = "bad_file"
    INTERNAL = "internal"
    OTHER = "other"


# The samples do not suit the model as they are fed.
MISFED = (Code.PREPROCESSING, Code.INPUT_RANGE)


class SubjectKind(Enum):
    MODEL = "model"
    LAYERS = "layers"
    # Inputs or outputs of the model.
    TENSORS = "tensors"
    SAMPLES = "samples"
    # Dotted keys of the recipe.
    SETTINGS = "settings"
    FILES = "files"


@dataclass(frozen=True)
class Subject:
    """What a finding is about. Without names, it is about all of its kind."""

    kind: SubjectKind
    names: tuple[str, ...] = ()

    @classmethod
    def layers(cls, names: Iterable[str]) -> Subject:
        return cls(SubjectKind.LAYERS, tuple(names))

    @classmethod
    def tensor(cls, name: str) -> Subject:
        return cls(SubjectKind.TENSORS, (name,))

    @classmethod
    def samples(cls, label: str) -> Subject:
        return cls(SubjectKind.SAMPLES, (label,))

    @classmethod
    def setting(cls, key: str) -> Subject:
        return cls(SubjectKind.SETTINGS, (key,))

    @classmethod
    def file(cls, name: str) -> Subject:
        return cls(SubjectKind.FILES, (name,))


WHOLE_MODEL = Subject(SubjectKind.MODEL)


@dataclass(frozen=True)
class Remedy:
    """A change to the recipe; `Recipe.with_remedy` makes it."""

    # Short enough for a button: "Keep it in float".
    title: str
    # New values by dotted key. None unsets a key.
    values: Mapping[str, Any] = field(default_factory=dict)
    # Layer rules that go after the recipe's own.
    rules: tuple[Mapping[str, Any], ...] = ()


@dataclass(frozen=True)
class Finding:
    code: Code
    text: str
    subject: Subject = WHOLE_MODEL
    # Alternatives, the likeliest to help first.
    remedies: tuple[Remedy, ...] = ()
    severity: Severity = Severity.WARNING

    @property
    def layers(self) -> tuple[str, ...]:
        return self.subject.names if self.subject.kind is SubjectKind.LAYERS else ()


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """In order, without those that repeat an earlier one's code and text."""
    first: dict[tuple[Code, str], Finding] = {}
    for finding in findings:
        first.setdefault((finding.code, finding.text), finding)
    return tuple(first.values())
