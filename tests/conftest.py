import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import studies
import torch
from filelock import FileLock
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def repscope():
    """Runs the installed command, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [run.path, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    run.path = str(Path(sys.executable).with_name("repscope"))
    return run


@pytest.fixture(scope="session")
def finished(repscope, tmp_path_factory):
    """Runs one of the small studies locally, once for all tests. Returns its folder and what it printed."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root

    def run(name):
        home = root / f"a user's 100% {name}"
        with FileLock(root / f"{name}.lock"):
            if not (home / "out/report.html").exists():
                studies.write_study(home, getattr(studies, name.upper()))
                done = repscope("run", "study.yaml", "--out", "out", cwd=home)
                (root / f"{name}.json").write_text(json.dumps([done.stdout, done.stderr]))
        return home / "out", *json.loads((root / f"{name}.json").read_text())

    return run
