"""The command line on files that NumPy and safetensors themselves write and read."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file

import warpkiln

COMMAND = Path(os.environ.get("WARPKILN_TEST_COMMAND", Path(__file__).parents[2] / "build" / "warpkiln"))
pytestmark = pytest.mark.skipif(not COMMAND.exists(), reason=f"{COMMAND} is not built")


def attend(*words):
    command = [COMMAND, "attention", *words, "--device", "cpu"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def save_each(folder, inputs, version=None):
    paths = [folder / f"{name}.npy" for name in "qkv"]
    for path, array in zip(paths, inputs, strict=True):
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, version)
    return paths


@pytest.mark.parametrize(
    ("store", "version"),
    [
        (np.asarray, None),
        (np.asarray, (2, 0)),
        (np.asarray, (3, 0)),
        (np.asfortranarray, None),
        (lambda array: array.astype(">f4"), None),
        (lambda array: np.asfortranarray(array.astype(">f4")), None),
    ],
)
def test_npy(arrays, reference, tmp_path, store, version):
    inputs = arrays()
    done = attend(*save_each(tmp_path, map(store, inputs), version), "-o", tmp_path / "out.npy")
    assert done.returncode == 0, done.stderr
    assert_allclose(np.load(tmp_path / "out.npy"), reference(*inputs)[0], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_safetensors_with_metadata_and_other_tensors(arrays, tmp_path, dtype):
    q, k, v = arrays(dtype)
    others = {"a flag": np.ones(3, bool), "empty": np.ones((0, 2), np.int16), "step": np.array(1.5)}
    save_file({"q": q, "k": k, "v": v} | others, tmp_path / "in.safetensors", metadata={"note": 'a "naïve" {text}'})
    done = attend(tmp_path / "in.safetensors", "-o", tmp_path / "out.safetensors", "--return-lse")
    assert done.returncode == 0, done.stderr
    written = load_file(tmp_path / "out.safetensors")
    out, lse = warpkiln.attention(q, k, v, return_lse=True)
    assert written.keys() == {"out", "lse"}
    assert written["out"].dtype == dtype
    assert_array_equal(written["out"], out)
    assert_array_equal(written["lse"], lse)


def test_a_cut_file_is_named_and_leaves_no_output(arrays, tmp_path):
    separate, together = save_each(tmp_path, arrays()), tmp_path / "in.safetensors"
    save_file(dict(zip("qkv", arrays(), strict=True)), together)
    for inputs in (separate, [together]):
        os.truncate(inputs[-1], inputs[-1].stat().st_size - 1)
        done = attend(*inputs, "-o", tmp_path / "out.safetensors")
        assert done.returncode == 2
        assert inputs[-1].name in done.stderr
    assert set(tmp_path.iterdir()) == {*separate, together}


def test_a_cache_that_the_command_warms_serves_python_without_a_compiler(tmp_path, monkeypatch):
    def warm_up(line):
        command = [COMMAND, "warm-up", "-", "--device", "cpu"]
        return subprocess.run(command, input=line, capture_output=True, text=True, timeout=120, check=False)

    monkeypatch.setenv("WARPKILN_CACHE_DIR", str(tmp_path / "built"))
    line = "attention --dtype f32 --dim 16 --seq-q 1 --seq-k {8,9}"
    assert "calls     2\nkernels   1 for cpu\ncompiled  1\n" in warm_up(line).stdout

    monkeypatch.setenv("WARPKILN_CACHE_DIR", str((tmp_path / "built").rename(tmp_path / "shipped")))
    monkeypatch.setenv("WARPKILN_CXX", str(tmp_path / "nothing"))
    script = (
        "import numpy, warpkiln; x = numpy.full((1, 8, 1, 16), 3, 'float32');"
        "print(warpkiln.attention(x[:, :1], x, x).mean().round(4), warpkiln.stats()['compiles'])"
    )
    served = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False)
    assert (served.stdout, served.stderr) == ("3.0 0\n", "")
    assert "compiled  0\n" in warm_up(line).stdout
    missed = warm_up(line + " --softcap 3")
    assert missed.returncode == 1
    assert "1 of the 1 kernels are not cached" in missed.stderr
