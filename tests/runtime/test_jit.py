import os
import subprocess
import sys

HEAD = "from cvxreg.runtime.jit import subroutine, vector_kernel\n"


def test_a_cached_kernel_follows_a_change_in_another_file(tmp_path):
    (package := tmp_path / "sample").mkdir()
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        HEAD + "from sample.inner import scaled\n@vector_kernel\ndef run(x):\n    return scaled(x, 2) + scaled(x, 3)\n"
    )
    code = "from sample.outer import run; print(run(1.0), sum(run.stats.cache_hits.values()))"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def result(factor):
        inner = f"@subroutine\ndef scaled(x: float, by: int) -> float:\n    return {factor} * by * x\n"
        (package / "inner.py").write_text(HEAD + inner)
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).split()

    assert [result(1), result(1), result(7)] == [["5.0", "0"], ["5.0", "1"], ["35.0", "0"]]
