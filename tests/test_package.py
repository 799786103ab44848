"""The import rule, the public names, and the built wheel."""

import ast
import graphlib
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests import helpers

FOLDERS_BY_FLOOR = [
    "errors console scripts tf_startup",
    "fileio",
    "settings",
    "layers tables tokenization",
    "encoders formatting",
    "inputs",
    "corpus metrics models store",
    "devices runs",
    "training",
    "kinds",
    "inference",
    "evaluation serving",
    "finetuning model search",
    "workflows",
    "cli",
    "__init__ __main__",
]
FLOORS = {folder: floor for floor, folders in enumerate(FOLDERS_BY_FLOOR) for folder in folders.split()}
SFLM_FLOOR = len(FOLDERS_BY_FLOOR)
MODULES = {
    ".".join(path.relative_to(helpers.ROOT).with_suffix("").parts): path
    for package in ("bert_zoo", "sflm_tf")
    for path in (helpers.ROOT / package).rglob("*.py")
}


def module_of(name):
    """The module that a dotted name is, or is defined in. A package's is its `__init__`."""
    for candidate in (name, name.rpartition(".")[0]):
        for module in (candidate, f"{candidate}.__init__"):
            if module in MODULES:
                return module
    return None


def imports(path):
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return set(map(module_of, names)) - {None}


def floor(module):
    package, folder = module.split(".")[:2]
    return SFLM_FLOOR if package == "sflm_tf" else FLOORS[folder]


def may_import(module, other):
    in_one_folder = module.split(".")[:2] == other.split(".")[:2]
    both_in_sflm = floor(module) == floor(other) == SFLM_FLOOR
    return in_one_folder or both_in_sflm or floor(other) < floor(module)


def test_imports_go_only_within_a_folder_or_downward():
    graph = {module: imports(path) for module, path in MODULES.items()}
    wrong = [(module, other) for module in graph for other in graph[module] if not may_import(module, other)]
    assert wrong == []
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES.keys()  # raises on a cycle


def test_sflm_does_not_import_the_commands_of_bert_zoo():
    used = {other for module, path in MODULES.items() if floor(module) == SFLM_FLOOR for other in imports(path)}
    assert "bert_zoo.training.run" in used
    assert [module for module in used if module.startswith("bert_zoo.workflows")] == []


def test_help_list_and_typos_load_no_tensorflow():
    bottom = [module.removesuffix(".__init__") for module in MODULES if floor(module) <= FLOORS["settings"]]
    script = f"""
import sys, {", ".join(bottom)}, bert_zoo.corpus.worker_pool, sflm_tf.cli
from bert_zoo.cli.commands import COMMANDS, main
lines = [["--help"], ["list"], *([command.name, "--help"] for command in COMMANDS)]
assert {{main(line) for line in lines}} == {{sflm_tf.cli.main(["train", "--help"])}} == {{0}}
assert main(["pretrain", "--data=x", "--output=y", "--encoder=rnn", "--set=typo=1"]) == 2
assert main(["finetune", "--model=hf://a/b", "--train=typo.csv", "--output=y"]) == 2
assert main(["predict", "--model=typo", "--input=README.md"]) == 2
assert sflm_tf.cli.main(["train", "--train=README.md", "--unlabeled=typo.txt", "--output=y"]) == 2
assert not {{"tensorflow", "keras", "numpy"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "rnn_in" in done.stdout
    assert "--learning_rate" in done.stdout


@pytest.mark.slow
def test_quickstart_runs_offline_from_the_built_wheel(tmp_path):
    pytest.importorskip("build")
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("bert_zoo", "sflm_tf", "configs"):
        shutil.copytree(helpers.ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(helpers.ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "-nw", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    configs = {path.relative_to(source) for path in (source / "configs").rglob("*.yaml")}
    assert configs == {path.relative_to(site / "bert_zoo") for path in site.rglob("*.yaml")}
    assert (site / "bert_zoo/py.typed").is_file() and (site / "sflm_tf/py.typed").is_file()
    assert {path.relative_to(helpers.ROOT) for path in MODULES.values()} <= {
        path.relative_to(site) for path in site.rglob("*.py")
    }
    env = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    del env["TF_CPP_MIN_LOG_LEVEL"]
    line = [sys.executable, "-m", "bert_zoo", "quickstart"]
    done = subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert [row.split()[0] for row in done.stdout.splitlines()[2:5]] == ["cooking", "sport", "weather"]
    assert "tensorflow" not in re.sub("tensorflow[-_/](text|serving)", "", done.stderr.lower())
    assert "WARNING" not in done.stderr
    assert (tmp_path / "runs" / "quickstart" / "serving" / "1" / "saved_model.pb").is_file()
