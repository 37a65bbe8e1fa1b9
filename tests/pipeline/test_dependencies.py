"""dvc.yaml against the imports, and the direction of imports."""

import ast
import shutil
from functools import cache
from pathlib import Path

import pytest
from dvc.repo import Repo

from innerworks.core.params import read_yaml

ROOT = Path(__file__).parents[2]
STAGES = {name: body.get("do", body) for name, body in read_yaml(ROOT / "dvc.yaml")["stages"].items()}
PACKAGE = ROOT / "lib/innerworks"

# Code that decides no number, so that a stage may import it without depending on it.
SHARED_NUMBERS = {PACKAGE / "pipeline/kernels.py", PACKAGE / "pipeline/text.py"}
PLUMBING = {
    *(file for file in PACKAGE.glob("pipeline/**/*.py") if file not in SHARED_NUMBERS),
    *PACKAGE.glob("*/messages.py"),
    *PACKAGE.glob("*/study/layout.py"),
    *PACKAGE.glob("**/__init__.py"),
    *PACKAGE.glob("circuits/*_checks.py"),
    PACKAGE / "circuits/expressions.py",  # the checks read it too; its own stage lists it
    PACKAGE / "circuits/load_errors.py",
    PACKAGE / "circuits/study/controls.py",
    PACKAGE / "circuits/study/plans.py",  # later stages depend on the files that it writes
    PACKAGE / "moved.py",
    ROOT / "stages/__init__.py",
}
TRAINING = {"compgen_train", "compgen_mask"}
COSTLY = {
    "circuits": {
        "attribute",
        "attribute_own",
        "verify_scores",
        "evaluate_circuits",
        "circuits_control",
        "circuits_questions",
    },
    "compgen": {*TRAINING, "compgen_evaluate", "compgen_sweep"},
}


def file_of(module):
    stem = ROOT / ("lib" if module.startswith("innerworks") else "") / module.replace(".", "/")
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@cache
def direct_imports(module):
    """Anywhere in the file, functions included, but not under `if TYPE_CHECKING`."""
    found, nodes = (
        {module.rpartition(".")[0]} - {""},
        [ast.parse(file_of(module).read_text(encoding="utf-8"))],
    )
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += ast.iter_child_nodes(node)
    return found


def project_imports(module, without=()):
    seen, waiting = set(), {module}
    while waiting:
        seen |= waiting
        waiting = {name for m in waiting for name in direct_imports(m) if file_of(name)} - seen - set(without)
    return seen


def code_of(stage):
    return [ROOT / dep for dep in STAGES[stage]["deps"] if dep.startswith(("lib/", "stages/"))]


def stale_after(pattern):
    """The stages that editing these files makes stale. Later ones follow only if an output changes."""
    files = list(ROOT.glob(pattern))
    assert files, pattern
    return {stage for stage in STAGES for dep in code_of(stage) for file in files if file.is_relative_to(dep)}


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_deps_cover_the_code_that_decides_its_numbers_and_no_other(stage):
    # The table of controls also points at their tables' code, which only the statistics run.
    unused = ["innerworks.circuits.study.controls"] * (stage != "circuits_statistics")
    files = {file_of(module) for module in project_imports(STAGES[stage]["cmd"].split()[2], unused)}
    if stage == "circuits_control":
        files |= {file_of(module) for module in project_imports("innerworks.circuits.study.other_circuits")}
    assert [file for file in files - PLUMBING if not any(map(file.is_relative_to, code_of(stage)))] == []
    assert [dep for dep in code_of(stage) if not any(file.is_relative_to(dep) for file in files)] == []


@pytest.mark.parametrize(("study", "other"), [("circuits", "compgen"), ("compgen", "circuits")])
def test_editing_one_study_reruns_nothing_costly_of_the_other(study, other):
    for pattern in ("{}/**/*.py", "report/{}/*.py", "pipeline/params/{}.py"):
        assert not stale_after(f"lib/innerworks/{pattern.format(study)}") & COSTLY[other]
    keys = {key.split(".")[0] for stage in COSTLY[other] for key in STAGES[stage]["params"]}
    assert keys == {other}


@pytest.mark.parametrize(
    "pattern",
    [
        "*/messages.py",
        "circuits/model_checks.py",
        "pipeline/progress.py",
        "pipeline/stage.py",
        "report/**/*.*",
        "circuits/analysis/*.py",
        "circuits/pairfiles/*.py",
        "cli.py",
    ],
)
def test_editing_messages_progress_bars_the_launcher_or_figures_reruns_nothing_costly(pattern):
    assert not stale_after(f"lib/innerworks/{pattern}") & (COSTLY["circuits"] | COSTLY["compgen"])


def test_concepts_and_scrubbing_retrain_nothing():
    """The corpus is then made again; test_pipeline.py shows that the learned splits stay the same."""
    assert stale_after("lib/innerworks/compgen/concepts.py") == {"compgen_corpus", "compgen_evaluate"}
    assert stale_after("lib/innerworks/compgen/analysis/*.py") == {"compgen_evaluate", "compgen_sweep"}


def test_the_code_of_costly_stages_holds_no_message():
    """A message there would rerun the stage when reworded. It belongs in the study's messages.py."""
    deps = {dep for stages in COSTLY.values() for stage in stages for dep in code_of(stage)}
    for file in (file for dep in deps for file in (dep.rglob("*.py") if dep.is_dir() else [dep])):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call):
                name = ast.unparse(node.func)
                assert name not in ("InputError", "print", "logging.getLogger", "warnings.warn"), file
                assert name != "progress" or not isinstance(node.args[1], ast.Constant), file


@pytest.mark.parametrize("stage", STAGES)
def test_no_stage_depends_on_how_the_work_is_run(stage):
    assert not [key for key in STAGES[stage].get("params", []) if str(key).split(".")[0] == "run"]
    assert "${run" not in str(STAGES[stage])


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("pipeline", ("innerworks.circuits", "innerworks.compgen", "innerworks.report", "stages")),
        ("circuits", ("innerworks.compgen", "innerworks.report", "stages")),
        ("compgen", ("innerworks.circuits", "innerworks.report", "stages")),
        ("report", ("innerworks.circuits", "innerworks.compgen", "stages", "torch")),
    ],
)
def test_imports_run_one_way(package, forbidden):
    for path in (ROOT / "lib/innerworks" / package).rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "lib").with_suffix("").parts).removesuffix(".__init__")
        names = {name for m in project_imports(module) for name in direct_imports(m)}
        assert not [name for name in names if name.startswith(forbidden)], module


def test_bytecode_does_not_change_a_dependency(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / ".dvcignore", tmp_path)
    (tmp_path / "lib/__pycache__").mkdir(parents=True)
    (tmp_path / "lib/a.py").touch()
    (tmp_path / "dvc.yaml").write_text(
        "stages:\n  a:\n    cmd: echo > out\n    deps: [lib]\n    outs: [out]\n"
    )
    with Repo.init(str(tmp_path), no_scm=True) as repo:
        repo.reproduce(str(tmp_path / "dvc.yaml"))
        (tmp_path / "lib/__pycache__/a.pyc").touch()
        assert repo.status() == {}
