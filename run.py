"""Run a part of this project from a fresh checkout. It needs only Python 3.11 or later.

    python run.py quickstart    the first example
    python run.py test          the tests; further arguments go to pytest
    python run.py lint          ruff, mypy and the import rules
    python run.py lowest        the tests, on the lowest dependency versions that pyproject.toml allows

Each sets up its own virtual environment, in .venv (or in $CVXREG_VENV), when that is first needed.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTEST = ["-m", "pytest", "-n", "auto", "--maxprocesses", "4"]
# name: (extras to install, commands)
TASKS = {
    "quickstart": ("", [["examples/quickstart.py"]]),
    "test": ("[test]", [PYTEST]),
    "lowest": ("[test]", [PYTEST]),
    "lint": (
        "[lint]",
        [
            ["-m", "ruff", "check", "."],
            ["-m", "ruff", "format", "--check", "."],
            ["-m", "mypy"],
            ["-c", "from importlinter.cli import lint_imports_command as lint; lint()"],
        ],
    ),
}


def main(task="", *arguments):
    if task not in TASKS or sys.version_info < (3, 11):
        sys.exit(__doc__)
    extras, commands = TASKS[task]
    folder = ROOT / (os.environ.get("CVXREG_VENV", ".venv") + "-lowest" * (task == "lowest"))
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def run(*command):
        if code := subprocess.run([python, *command], cwd=ROOT).returncode:
            sys.exit(code)

    stamp, project = folder / f"installed-{task}.toml", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != project:
        print(f"Installing into {folder} ...", flush=True)
        if not python.exists():
            venv.create(folder, with_pip=True)
        if task == "lowest":
            run("-m", "pip", "install", "--quiet", "uv")
            run(
                "-m",
                "uv",
                "pip",
                "install",
                "--quiet",
                "--compile-bytecode",
                "--resolution",
                "lowest-direct",
                "--editable",
                f".{extras}",
            )
        else:
            run("-m", "pip", "install", "--quiet", "--editable", f".{extras}")
        stamp.write_bytes(project)
    for command in commands:
        run(*command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
