"""The worker's entry point. The command names it without importing what it runs."""

from qtquant.cli.requests import CompareRequest, ConvertRequest, ExportRequest, InspectRequest, Outcome, Request
from qtquant.process.memory import lasting_objects
from qtquant.progress import Progress


def perform(request: Request, *, progress: Progress) -> Outcome:
    with lasting_objects():
        from qtquant.cli import jobs

    match request:
        case ConvertRequest():
            return jobs.convert(request, progress)
        case CompareRequest():
            return jobs.compare(request, progress)
        case ExportRequest():
            return jobs.export_file(request, progress)
        case InspectRequest():
            from qtquant.cli import inspection

            return inspection.inspect(request, progress)
