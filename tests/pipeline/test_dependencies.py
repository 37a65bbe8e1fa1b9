"""dvc.yaml against the imports, and the direction of imports."""

import ast
import shutil
from functools import cache
from pathlib import Path

import pytest
from dvc.repo import Repo

from innerworks.pipeline.params import read_yaml

ROOT = Path(__file__).parents[2]
STAGES = {name: body.get("do", body) for name, body in read_yaml(ROOT / "dvc.yaml")["stages"].items()}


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


def project_imports(module):
    seen, waiting = set(), {module}
    while waiting:
        seen |= waiting
        waiting = {name for m in waiting for name in direct_imports(m) if file_of(name)} - seen
    return seen


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_deps_cover_its_imports_and_no_other_code(stage):
    files = {file_of(module) for module in project_imports(STAGES[stage]["cmd"].split()[2])}
    code = [ROOT / dep for dep in STAGES[stage]["deps"] if dep.startswith(("lib/", "stages/"))]
    assert [file for file in files if not any(map(file.is_relative_to, code))] == []
    python = [dep for dep in code if dep.suffix in ("", ".py")]
    assert [dep for dep in python if not any(file.is_relative_to(dep) for file in files)] == []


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
