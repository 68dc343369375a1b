import os
import subprocess
import sys

USE_A_KERNEL = """
from drivenorm.engine.anomaly import table
table.merged([table.empty_table()])
print(sum(table._merge.stats.cache_hits.values()))
"""


def cache_hits(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return int(subprocess.check_output([sys.executable, "-c", USE_A_KERNEL], env=environment))


def test_kernels_are_cached_and_a_truncated_cache_is_rebuilt(tmp_path):
    assert (cache_hits(tmp_path), cache_hits(tmp_path)) == (0, 1)
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert (cache_hits(tmp_path), cache_hits(tmp_path)) == (0, 1)
