"""The tasks, and the figures that they are scored by."""

from enum import Enum
from typing import NamedTuple

from qtquant.wording import capitalized


class TaskKind(Enum):
    """The values appear in recipes, reports and projects."""

    CLASSIFICATION = "classification"
    DETECTION = "detection"
    SEGMENTATION = "segmentation"
    REGRESSION = "regression"
    ANOMALY = "anomaly"
    EMBEDDING = "embedding"
    SIGNAL = "signal"
    # Scored by the user's own function.
    CUSTOM = "custom"

    @property
    def doer(self) -> str:
        """What a model with this task is called."""
        return _DOERS[self]


_DOERS = {
    TaskKind.CLASSIFICATION: "a classifier",
    TaskKind.DETECTION: "a detector",
    TaskKind.SEGMENTATION: "a segmenter",
    TaskKind.REGRESSION: "a regression",
    TaskKind.ANOMALY: "an anomaly detector",
    TaskKind.EMBEDDING: "an embedding",
    TaskKind.SIGNAL: "a signal",
    TaskKind.CUSTOM: "a task of its own",
}


class Metric(Enum):
    """The values appear in reports and projects."""

    TOP1 = "top1"
    TOP5 = "top5"
    F1 = "f1"
    MAP50 = "map50"
    MAP = "map"
    MIOU = "miou"
    R2 = "r2"
    MAE = "mae"
    AUC = "auc"
    FLIPS = "flips"
    THRESHOLD = "threshold"
    NEIGHBOURS = "neighbours"
    COSINE = "cosine"
    PSNR = "psnr"
    SSIM = "ssim"
    SI_SNR = "si_snr"
    SNR = "snr"
    CUSTOM = "custom"

    @property
    def name_in_text(self) -> str:
        return _WORDING[self].name

    @property
    def title(self) -> str:
        return capitalized(self.name_in_text)

    @property
    def explanation(self) -> str:
        return _WORDING[self].explanation

    @property
    def in_decibels(self) -> bool:
        return self in (Metric.PSNR, Metric.SI_SNR, Metric.SNR)


class _Wording(NamedTuple):
    name: str
    explanation: str


_WORDING = {
    Metric.TOP1: _Wording("top-1", "Samples whose class is their label."),
    Metric.TOP5: _Wording("top-5", "Samples whose label is among the five likeliest classes."),
    Metric.F1: _Wording("F1", "The harmonic mean of precision and recall, averaged over the classes."),
    Metric.MAP50: _Wording("mAP50", "Average precision where boxes overlap by half, averaged over the classes."),
    Metric.MAP: _Wording("mAP", "The same, averaged over overlaps from 0.5 to 0.95."),
    Metric.MIOU: _Wording("mean IoU", "Intersection over union of all pixels, averaged over the classes."),
    Metric.R2: _Wording("R²", "The share of the variance that is explained, averaged over the values."),
    Metric.MAE: _Wording("mean absolute error", "In the output's own units."),
    Metric.AUC: _Wording("AUC", "How often an anomalous sample scores above a normal one."),
    Metric.FLIPS: _Wording("flips", "Samples that lie on another side of the threshold than they do in the original."),
    Metric.THRESHOLD: _Wording("threshold", "The anomaly score that 95% of the normal samples stay under."),
    Metric.NEIGHBOURS: _Wording("neighbours kept", "Of each sample's nearest neighbours, those that stay the same."),
    Metric.COSINE: _Wording("cosine", "Between each embedding and the original's, on average."),
    Metric.PSNR: _Wording("PSNR", "Peak signal to noise, over all samples' pixels."),
    Metric.SSIM: _Wording("SSIM", "Structural similarity, from 0 to 1."),
    Metric.SI_SNR: _Wording("SI-SNR", "Signal to noise whatever the gain, averaged over the samples."),
    Metric.SNR: _Wording("SNR", "Signal to noise of a state or an unknown output, averaged over the samples."),
    Metric.CUSTOM: _Wording("own score", "By the function that was given."),
}
