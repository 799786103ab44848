"""Sets up `.venv` on first use, then runs something in it. It needs only Python 3.11 or newer, and uses uv if it can.

python3 tools/dev.py quickstart     any bert-zoo command, with its flags
python3 tools/dev.py test [ARGS]    ruff, mypy and pytest; with ARGS, only pytest
python3 tools/dev.py install NAME   add an extra, such as parity (PyTorch)
python3 tools/dev.py install-garden set up `.venv-garden`, whose TensorFlow 2.20 then loads the tests' exports
python3 tools/dev.py garden         the Model Garden's tests and a few others, in `.venv-garden` on TensorFlow 2.20
python3 tools/dev.py speed FLAGS    tools/speed, with the Model Garden in `.venv-garden` and PyTorch in `.venv-pytorch`
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PARALLEL = ("--numprocesses=2", "--dist=loadfile")


def call(*line: str | Path, cwd: Path | None = ROOT) -> None:
    """Runs a program, and leaves with its status if it fails."""
    status = subprocess.run(line, cwd=cwd, check=False).returncode
    if status != 0:
        sys.exit(status)


class Environment(NamedTuple):
    """A virtual environment, and the file that pins the versions in it."""

    folder: Path
    constraints: str

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts" if os.name == "nt" else "bin") / "python"

    def run(self, module: str, *arguments: str, cwd: Path | None = ROOT) -> None:
        call(self.python, "-m", module, *arguments, cwd=cwd)

    def install(self, *extras: str) -> None:
        """Installs unless these requirements already are. One call, so that they are resolved together."""
        stamp = self.folder / "installed.txt"  # a hash of the requirements, and then the extras that are installed
        recorded_hash, *installed = stamp.read_text().split() if stamp.exists() else [""]
        requirements = (ROOT / "pyproject.toml").read_bytes() + (ROOT / self.constraints).read_bytes()
        current_hash = hashlib.sha256(requirements).hexdigest()
        if recorded_hash == current_hash and set(extras) <= set(installed):
            return
        if not stamp.exists():
            venv.create(self.folder, with_pip=True)
        wanted = sorted({*installed, *extras})
        print(f"Installing into {self.folder}; the first time takes a few minutes.", file=sys.stderr)
        options = ("install", "--quiet", "--constraint", self.constraints)
        target = ("--editable", f".[{','.join(wanted)}]" if wanted else ".")
        uv = shutil.which("uv")
        if uv:
            if "parity" in wanted:  # pip may be set up to find a CPU build, which is gigabytes smaller
                self.run("pip", *options, "--no-compile", "--no-deps", "torch")
            call(uv, "pip", *options, "--python", self.python, *target)
        else:
            self.run("pip", *options, *target)
        stamp.write_text(" ".join([current_hash, *wanted]))


def main(command: str, *arguments: str) -> None:
    newest = Environment(ROOT / ".venv", "constraints.txt")
    older = Environment(ROOT / ".venv-garden", "constraints-garden.txt")
    if command == "install":
        newest.install(*arguments)
    elif command == "install-garden":
        older.install("garden", "test")
    elif command == "test":
        newest.install("test")
        if not arguments:
            newest.run("ruff", "check")
            newest.run("ruff", "format", "--check")
            newest.run("mypy")
        newest.run("pytest", *(arguments or PARALLEL))
    elif command == "garden":
        older.install("garden", "test")
        older.run("pytest", *(arguments or ("-m", "smoke", *PARALLEL)))
    elif command == "speed":
        pytorch = Environment(ROOT / ".venv-pytorch", "constraints.txt")
        newest.install(*(["gpu"] if shutil.which("nvidia-smi") else []))
        older.install("garden")
        pytorch.install("parity")
        newest.run("tools.speed", f"--garden={older.python}", f"--pytorch={pytorch.python}", *arguments)
    else:
        newest.install()
        newest.run("bert_zoo", command, *arguments, cwd=None)


if __name__ == "__main__":
    if sys.version_info[:2] < (3, 11) or len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
