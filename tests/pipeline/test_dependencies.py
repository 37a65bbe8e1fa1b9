"""dvc.yaml against the imports, and the direction of imports."""

import ast
import re
import shutil
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from dvc.repo import Repo

from innerworks import moved
from innerworks.core.params import read_yaml

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "lib/innerworks"
STAGES = {name: body.get("do", body) for name, body in read_yaml(ROOT / "dvc.yaml")["stages"].items()}
RUN_A_MODEL = {
    "circuits": {
        "resolve_model",
        "attribute",
        "attribute_own",
        "verify_scores",
        "evaluate_circuits",
        "circuits_control",
        "circuits_questions",
    },
    "compgen": {
        "compgen_train",
        "compgen_mask",
        "compgen_evaluate",
        "compgen_sweep",
        "compgen_twins",
        "compgen_curves",
    },
}


def file_of(module):
    stem = ROOT / ("lib" if module.startswith("innerworks") else "") / module.replace(".", "/")
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@cache
def imported_names(file):
    """All that a file imports, in functions and for type checkers too."""
    found = set()
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found


def imported_files(file):
    return {found for name in imported_names(file) if (found := file_of(name))}


def all_imported(file):
    seen, waiting = set(), {file}
    while waiting:
        seen |= waiting
        waiting = {found for file in waiting for found in imported_files(file)} - seen
    return seen


def code_of(stage):
    return [ROOT / dep for dep in STAGES[stage]["deps"] if dep.startswith(("lib/", "stages/"))]


def stale_after(pattern):
    """The stages that editing these files makes stale. Later ones follow only if an output changes."""
    files = list(PACKAGE.glob(pattern))
    assert files, pattern
    return {stage for stage in STAGES for dep in code_of(stage) for file in files if file.is_relative_to(dep)}


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_its_script_and_the_whole_folders_of_all_that_it_imports(stage):
    script, *folders = code_of(stage)
    assert script == file_of(STAGES[stage]["cmd"].split()[2])
    assert all(folder.is_dir() for folder in folders) and len(folders) < 10
    files = {file for file in all_imported(script) - {script} if file.name not in ("__init__.py", "moved.py")}
    assert [file for file in files if not any(map(file.is_relative_to, folders))] == []
    assert [folder for folder in folders if not any(file.is_relative_to(folder) for file in files)] == []


def test_no_stage_reaches_code_through_a_lazy_package_where_the_test_above_would_miss_it():
    lazy = {stub.parent: ast.parse(stub.read_text(encoding="utf-8")) for stub in PACKAGE.glob("*/*.pyi")}
    offered = {
        f"innerworks.{folder.name}.{node.name}"
        for folder, stub in lazy.items()
        for node in ast.walk(stub)
        if isinstance(node, ast.alias)
    }
    for file in {file for script in ROOT.glob("stages/*.py") for file in all_imported(script)}:
        assert not imported_names(file) & offered, file
        assert not re.search(
            r"from innerworks import .*(circuits|compgen|probing)", file.read_text("utf-8")
        ), file


@pytest.mark.parametrize(("study", "other"), [("circuits", "compgen"), ("compgen", "circuits")])
def test_editing_one_study_reruns_no_model_of_the_other(study, other):
    assert not stale_after(f"{study}/**/*.py") & RUN_A_MODEL[other]
    assert stale_after(f"{study}/study/params.py") >= RUN_A_MODEL[study]
    keys = {key.split(".")[0] for stage in RUN_A_MODEL[other] for key in STAGES[stage]["params"]}
    assert keys - {"model", "models"} == {other}


@pytest.mark.parametrize(
    "pattern", ["**/verdicts.py", "**/claims.py", "analysis/**/*", "report/**/*", "cli/*"]
)
def test_editing_a_verdict_or_a_figure_reruns_no_model(pattern):
    assert not stale_after(pattern) & (RUN_A_MODEL["circuits"] | RUN_A_MODEL["compgen"])


def test_the_choice_of_a_number_type_is_a_dependency_of_all_that_run_a_model():
    assert stale_after("core/devices.py") >= RUN_A_MODEL["circuits"] | RUN_A_MODEL["compgen"]


@pytest.mark.parametrize("stage", STAGES)
def test_no_stage_depends_on_how_the_work_is_run(stage):
    assert not [key for key in STAGES[stage].get("params", []) if str(key).split(".")[0] == "run"]
    assert "${run" not in str(STAGES[stage])


def test_no_folder_imports_from_one_that_imports_it():
    needs = {}
    for file in PACKAGE.rglob("*.py"):
        # Every package imports `innerworks` itself, and with it `moved`.
        others = imported_files(file) - {PACKAGE / "__init__.py", PACKAGE / "moved.py"}
        needs.setdefault(file.parent, set()).update({other.parent for other in others} - {file.parent})
    assert len(list(TopologicalSorter(needs).static_order())) == len(needs)  # a cycle raises, and is named


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("core", "dvc innerworks.pipeline innerworks.circuits innerworks.compgen innerworks.probing"),
        ("pipeline", "innerworks.circuits innerworks.compgen innerworks.probing"),
        ("probing", "innerworks.circuits innerworks.compgen innerworks.pipeline"),
        ("circuits", "innerworks.compgen innerworks.probing"),
        ("compgen", "innerworks.circuits"),
        ("circuits/methods", "innerworks.circuits.backends.native"),
    ],
)
def test_what_a_folder_knows_nothing_of(folder, forbidden):
    for file in (PACKAGE / folder).rglob("*.py"):
        names = {name for found in all_imported(file) for name in imported_names(found)}
        assert not [name for name in names if name.startswith(tuple(forbidden.split()))], file


def test_the_project_itself_uses_no_earlier_import_path():
    earlier = {f"innerworks.{name}" for name in moved.MOVED}
    for file in (*PACKAGE.rglob("*.py"), *ROOT.glob("stages/*.py")):
        assert not imported_names(file) & earlier, file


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
