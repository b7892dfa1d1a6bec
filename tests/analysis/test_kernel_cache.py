import subprocess
import sys

KERNEL = "from repscope.simd import kernel\n{}\n@kernel\ndef {}(x):\n    return {}\n"


def test_a_changed_callee_and_a_crossed_index_never_run_the_wrong_code(tmp_path):
    def run():
        script = "from outer import twice; print(twice(2), twice(2.5), len(twice.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).strip()

    (tmp_path / "outer.py").write_text(KERNEL.format("from callee import step", "twice", "step(step(x))"))
    (tmp_path / "callee.py").write_text(KERNEL.format("", "step", "x + 1"))
    assert [run(), run()] == ["4 4.5 0", "4 4.5 2"]
    (tmp_path / "callee.py").write_text(KERNEL.format("", "step", "x + 2"))
    assert run() == "6 6.5 0"
    first, second = sorted((tmp_path / "__pycache__").glob("outer*.nbc"))
    first.write_bytes(second.read_bytes())  # as two processes that compile at once can leave it
    assert run() == "6 6.5 1"
