"""Every block of code in the manual. The examples' own pages have tests of their own."""

import re
import shlex
from pathlib import Path

import manual_files
import pytest
import typer
from commands import command
from ray.scripts.scripts import start as ray_start

import repscope
from repscope.ray_app.cli.commands import app
from repscope.ray_app.storage.yaml_text import from_yaml, to_yaml
from repscope.ray_app.study import engine

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text("utf-8"))
]
NEED_A_SERVER = {"ui", "submit", "status", "logs", "cancel", "node"}  # test_cluster.py and test_browser.py run these
# What a page's fragments of a study file are added to.
STUDIES = {
    "behaviour": {"env": "task:JuiceChoice"},
    "custom-study": {"env": "task:DelayedLick"},
    "studies": {"env": "task:make", "learner": "dqn"},
    "transfer": {"env": "repscope/SimpleMaze-v0", "learner": "dqn"},
}


def run_shell(text):
    for line in text.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "make":
            assert re.search(rf"^{arguments[0]}:", (ROOT / "Makefile").read_text(), re.M)
        elif program == "repscope" and (arguments[0] in NEED_A_SERVER or "[" in line):
            owner = ray_start if arguments[0] == "node" else typer.main.get_command(app).commands[arguments[0]]
            assert set(re.findall(r"--[\w-]+", line)) <= {name for one in owner.params for name in one.opts}
        elif program == "repscope":
            is_long = arguments[0] == "run" and arguments[1].endswith(".yaml")
            assert command(*arguments, *["--dry-run"] * is_long), line


def run_python(text, names):
    if name := re.match(r"# (\w+\.py)\n", text):
        Path(name[1]).write_text(text)
    exec(f"def fragment(self):\n    {text}" if text.startswith("return") else text, names)


def run_yaml(text, page):
    settings = {"study": "custom"} | STUDIES.get(page, {"env": "CartPole-v1"}) | from_yaml(text, page)
    Path("study.yaml").write_bytes(to_yaml(settings))
    assert "agents" in engine.dry_run("study.yaml", "unused")[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_block_runs(page, tmp_path, monkeypatch):
    if page.stem == "architecture":
        pytest.skip("test_shared_states.py adds its analysis to a study")
    monkeypatch.chdir(tmp_path)
    prepare = getattr(manual_files, {"import": "import_"}.get(page.stem, page.stem.lower().replace("-", "_")), dict)
    names = {"repscope": repscope} | (prepare() or {})
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            run_shell(text)
        elif language == "python":
            run_python(text, names)
        else:
            run_yaml(text, page.stem)
