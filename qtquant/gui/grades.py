"""How a verdict's grade is shown."""

from qtquant.gui.theme import Tone
from qtquant.measure.task_score import Grade

GRADE_TONES = {Grade.GOOD: Tone.GOOD, Grade.DOUBTFUL: Tone.WARNING, Grade.BAD: Tone.BAD, Grade.UNMEASURED: Tone.QUIET}
