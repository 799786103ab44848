"""Sets up `.venv` on first use, then runs something in it. It needs only Python 3.11 or newer.

python3 tools/dev.py quickstart     any bert-zoo command, with its flags
python3 tools/dev.py test [ARGS]    ruff, mypy and pytest; with ARGS, only pytest
python3 tools/dev.py install NAME   add an extra, such as parity (PyTorch)
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"


def run(module: str, *arguments: str, cwd: Path | None = ROOT) -> None:
    if status := subprocess.run([PYTHON, "-m", module, *arguments], cwd=cwd, check=False).returncode:
        sys.exit(status)


def install(*extras: str) -> None:
    """Installs unless these requirements already are. One pip call, so that pip resolves them together."""
    stamp = ENVIRONMENT / "installed.txt"
    recorded, *installed = stamp.read_text().split() if stamp.exists() else [""]
    current = hashlib.sha256(b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")))
    if recorded == current.hexdigest() and set(extras) <= set(installed):
        return
    if not stamp.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    wanted = sorted({*installed, *extras})
    print(f"Installing into {ENVIRONMENT}; the first time takes a few minutes.", file=sys.stderr)
    target = f".[{','.join(wanted)}]" if wanted else "."
    run("pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", target)
    stamp.write_text(" ".join([current.hexdigest(), *wanted]))


def main(command: str, *arguments: str) -> None:
    if command == "install":
        install(*arguments)
    elif command == "test":
        install("test")
        if not arguments:
            run("ruff", "check")
            run("ruff", "format", "--check")
            run("mypy")
        run("pytest", *(arguments or ("--numprocesses=2", "--dist=loadfile")))
    else:
        install()
        run("bert_zoo", command, *arguments, cwd=None)


if __name__ == "__main__":
    if sys.version_info[:2] < (3, 11) or len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
