"""The kernel cache, and the private parts of numba that it relies on."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from drivenorm.kernels import jit

PACKAGE = Path(jit.__file__).parents[1]
MODULES = {
    "__init__": "",
    "constants": "STEP = 1",
    "unrelated": "",
    "helpers": """
from drivenorm.constants import STEP
from drivenorm.kernels.jit import helper
@helper
def step(x): return x + STEP
""",
    "example": """
from drivenorm import (
    helpers,
)
from drivenorm.kernels.jit import kernel
@kernel
def advance(x): return helpers.step(x)
""",
}
CALL = """
import json, sys
from drivenorm.example import advance
print(json.dumps({
    "result": advance(0),
    "cached": bool(advance.stats.cache_hits),
    "compiler_loaded": "numba.np.linalg" in sys.modules,
}))
"""
FILL_THE_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"


@pytest.fixture
def call(tmp_path):
    """Calls a kernel in a new process, from a small package that has a copy of jit.py."""
    shutil.copytree(PACKAGE / "kernels", tmp_path / "drivenorm" / "kernels")
    for name, source in MODULES.items():
        (tmp_path / "drivenorm" / f"{name}.py").write_text(source)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(first=""):
        command = [sys.executable, "-B", "-c", first + CALL]
        return json.loads(subprocess.check_output(command, env=environment, cwd=tmp_path))

    return run


def test_only_a_change_to_an_imported_module_recompiles(call, tmp_path):
    assert call() == {"result": 1, "cached": False, "compiler_loaded": True}
    (tmp_path / "drivenorm" / "unrelated.py").write_text("STEP = 2")
    assert call() == {"result": 1, "cached": True, "compiler_loaded": False}
    (tmp_path / "drivenorm" / "constants.py").write_text("STEP = 2")
    assert call()["result"] == 2


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_truncated_cache_is_rebuilt(call, tmp_path, files):
    call()
    (file,) = tmp_path.rglob(files)
    file.write_bytes(file.read_bytes()[:40])
    assert [call()["cached"], call()["cached"]] == [False, True]


def test_a_cache_that_cannot_be_written_is_read_or_done_without(call, tmp_path):
    assert call(FILL_THE_DISK)["result"] == 1
    assert not call()["cached"]
    (folder,) = (tmp_path / "cache").iterdir()
    folder.chmod(0o555)
    assert call(FILL_THE_DISK)["cached"]
    folder.chmod(0o755)


def allocate():
    return np.empty(1)


def test_kernels_are_compiled_without_the_memory_runtime():
    assert len(numba.njit(allocate)()) == 1
    with pytest.raises(numba.TypingError):
        jit.kernel(allocate)()


def test_other_users_of_numba_keep_their_own_cache():
    ours = jit.kernel(allocate).stats.cache_path
    assert numba.njit(cache=True)(allocate).stats.cache_path != ours


def test_every_top_level_import_has_a_form_that_the_cache_follows():
    for file in PACKAGE.rglob("*.py"):
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.Import):
                assert not any(each.name.startswith("drivenorm.") for each in node.names), file
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, file
