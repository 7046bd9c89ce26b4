"""The one order of work: open, read samples, convert or tune, measure, export.

The API, the command and the window each make a `Session`, and decide nothing themselves.
"""

from qtquant.session.comparing import Comparison
from qtquant.session.runs import Detail
from qtquant.session.samples import Role
from qtquant.session.session import Session

__all__ = ["Comparison", "Detail", "Role", "Session"]
