import inspect
import json
import os
import subprocess
import sys

from sparsemc.kernels.ahead import described, usual_kernels
from tests.samples import REPOSITORY


def test_the_list_of_usual_kernels_suits_them():
    listed = json.loads((REPOSITORY / "sparsemc/kernels/usual.json").read_text())
    for (kernel, signature), (_, *arguments) in zip(usual_kernels(), listed, strict=True):
        assert len(inspect.signature(kernel.py_func).parameters) == len(signature), "Run `make reference`."
        assert list(map(described, signature)) == arguments


def test_another_process_compiles_from_the_end_of_the_list(tmp_path):
    program = """
import time
from sparsemc.kernels.ahead import compile_ahead, usual_kernels

compile_ahead()
kernel, signature = usual_kernels()[-1]
while not kernel._cache.holds(signature, kernel.targetctx):
    time.sleep(0.1)
kernel.compile(signature)
print(len(kernel.stats.cache_hits), len(kernel.stats.cache_misses))
"""
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    ran = subprocess.run(
        [sys.executable, "-c", program], env=cold, capture_output=True, text=True, timeout=120
    )
    assert ran.stdout == "1 0\n", ran.stderr
