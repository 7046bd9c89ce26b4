from qtquant.progress import SILENT
from qtquant.workspace.naming import name_refusal
from qtquant.workspace.project.opening import open_project
from qtquant.workspace.project.saving import save_project
from qtquant.workspace.standing import caveat_of


def test_a_run_is_of_the_present_model_again_once_the_file_is_put_back(work, tmp_path):
    document = work.document
    work.train(seed=1)
    assert caveat_of(work.run(), document) == "earlier model"
    save_project(document.project(), tmp_path / "work.qtquant", progress=SILENT)

    work.train(seed=0)
    work.reload()
    (saved,) = open_project(tmp_path / "work.qtquant", False, progress=SILENT).runs
    assert caveat_of(document.current, document) == caveat_of(saved, document) == ""


def test_a_deleted_runs_number_is_not_given_again_after_a_reload(work):
    work.document.delete(work.run())
    work.reload()
    assert work.run().id == 2


def test_a_name_must_tell_its_run_from_the_others(work):
    document = work.document
    first, second = work.run(), work.run()
    document.rename(first, "small")
    refused = ["small", "Original", "Run 1", "Run 3: float16"]
    allowed = ["Run 2: best", "Run 10 times", "smaller", ""]
    assert [name for name in refused + allowed if name_refusal(second, name, document.runs)] == refused
    assert not name_refusal(first, "small", document.runs)


def test_no_name_or_its_first_one_is_no_given_name(work):
    run = work.run()
    for name in ("", "Run 1: float16"):
        work.document.rename(run, "small")
        work.document.rename(run, name)
        assert work.document.current.given_name == ""
