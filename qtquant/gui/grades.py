"""How a run's verdict is shown."""

from qtquant.gui.theme import Tone
from qtquant.measure.run import Run
from qtquant.measure.task_score import Grade
from qtquant.workspace.document import Document
from qtquant.workspace.standing import caveat_of, tag

GRADE_TONES = {Grade.GOOD: Tone.GOOD, Grade.DOUBTFUL: Tone.WARNING, Grade.BAD: Tone.BAD, Grade.UNMEASURED: Tone.QUIET}


def standing_of(run: Run, document: Document) -> tuple[str, Tone]:
    """For a list of runs, in which a verdict that no longer applies must not pass for one that does."""
    if caveat := caveat_of(run, document):
        return caveat, Tone.QUIET
    return tag(run), GRADE_TONES[run.verdict.grade]
