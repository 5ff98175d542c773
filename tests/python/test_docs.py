"""The examples, links and file names of the README and docs/. A fenced block's language says how it is checked:

python   runs by itself
sh       its commands run in order, but for those that the tables below set aside
console  the command after "$" runs, and prints the lines below it; "..." stands for anything
cpp, c   runs if it has a `main`, and is otherwise quoted from examples/, or compiled with the names of DECLARED
text     is no example

A block that starts with a comment such as "// gram.ir: ..." is a file for the commands. To save time, kernels for the
CPU mostly run in the interpreter, unless WARPKILN_TEST_FULL=1.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import warpkiln

ROOT = Path(__file__).parents[2]
COMMAND = Path(os.environ.get("WARPKILN_TEST_COMMAND", ROOT / "build" / "warpkiln")).absolute()
FULL = os.environ.get("WARPKILN_TEST_FULL") == "1"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# Patterns of commands, and why they are set aside.
NEVER_RUN = {
    r"^(make|cmake|ctest|scripts/\S+|(\w+=\S+ )*build/\w+_tests) ?": "builds or tests warpkiln itself",
    r"^pip |^python -m build|pkg-?config": "needs an installation, as scripts/check-packages makes one",
    r"python bench/(race|serving)\.py|^warpkiln tune |^warpkiln bench --device cuda --batch": "times kernels on a GPU",
    r"^compute-sanitizer ": "needs a GPU",
    r"python bench/real_tensors\.py": "downloads a model, and times it",
    r"/opt/kernels|warm-up .*--device cuda": "is for the machine that the cache is shipped to",
}
ONLY_IN_FULL = {
    r"warpkiln warm-up |^chmod .* kernels": "compiles many kernels",
    r"^warpkiln fmha-fwd |^warpkiln bench .*--device cpu|--device vulkan": "takes many seconds without a GPU",
}
# What runs in place of a command that needs a GPU,
WITHOUT_A_GPU = {
    r"^(warpkiln (bench|fmha-matrix) (?!.*--device (cpu|sim)).*)": r"\1 --list",
    r"(-device[ =])cuda": r"\1cpu",
}
# and, but in a full run, of one that takes long.
SHORTENED = {
    r"^(warpkiln fmha-matrix (?!.*--list).*)": r"\1 --list",
    r"--emit binary": "--emit source",
}

# What the fragments of C and C++ take as given.
DECLARED = {
    "c": """
#include <stdio.h>
#include <warpkiln/warpkiln.h>
extern int64_t batch, length, heads, dim;
extern void *q_data, *k_data, *v_data, *out_data, *stream;
""",
    "cpp": """
#include <warpkiln/warpkiln.h>
#include "sim/simulator.h"
namespace sim = warpkiln::sim;
extern warpkiln::Tensor q, k, v, out, lse, d_out, dq, dk, dv, document, x, weights, scales, y, bias;
extern warpkiln::Tensor host_q, host_k, host_v, host_out;
extern std::int64_t batch, length, heads, dim;
extern warpkiln::ir::Kernel kernel;
extern std::vector<warpkiln::ir::Argument> arguments;
extern int blocks, seed;
""",
}
COMPILERS = {"c": "cc -std=c99 -pedantic-errors", "cpp": "c++ -std=c++20"}


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str

    @property
    def file_name(self):
        found = re.match(r"(?://|#) (\w+\.\w+): ", self.text)
        return found and found[1]

    @property
    def commands(self):
        lines = (re.sub(r"(^| +)#.*", "", line) for line in self.text.replace(" && ", "\n").splitlines())
        return [line for line in lines if line]


def blocks_of(page):
    text = page.read_text()
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        yield Block(f"{page.name}:{line}", found[1] or "text", found[2])


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
LESSONS = "".join(path.read_text() for path in ROOT.glob("examples/*.cpp"))


def examples(language):
    return [block for block in BLOCKS if block.language == language and not block.file_name]


def each(blocks):
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.place)


def why_not_run(command):
    reasons = NEVER_RUN if FULL else NEVER_RUN | {k: f"{v}; set WARPKILN_TEST_FULL=1" for k, v in ONLY_IN_FULL.items()}
    return next((reason for pattern, reason in reasons.items() if re.search(pattern, command)), None)


def as_run(command):
    for table in [WITHOUT_A_GPU] if FULL else [WITHOUT_A_GPU, SHORTENED]:
        for pattern, replacement in table.items():
            command = re.sub(pattern, replacement, command)
    return command


def need_vulkan():
    if not any(name.startswith("vulkan") for name in warpkiln.devices()):
        assert os.environ.get("WARPKILN_TEST_VULKAN") != "1", "there is no Vulkan device"
        pytest.skip("needs a Vulkan device")


def run(words, folder, compiles):
    done = subprocess.run(
        words,
        cwd=folder,
        env=os.environ | {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}", "WARPKILN_COMPILE": str(int(compiles))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3600 if FULL else 300,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout


def run_shell(commands, folder):
    return run(["sh", "-exc", "\n".join(commands)], folder, compiles=FULL)


@pytest.fixture
def checkout(tmp_path):
    """A folder that looks like a built checkout, with the files that the pages spell out."""
    if not COMMAND.exists():
        pytest.skip(f"{COMMAND} is not built")
    for name in ("demo", "examples", "include", "src"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(COMMAND.parent)
    for block in BLOCKS:
        if block.file_name:
            (tmp_path / block.file_name).write_text(block.text)
    return tmp_path


def write_inputs(folder, for_matmul):
    """The user's own files, under the names that the commands give them."""
    import ml_dtypes  # The PyTorch environment of `make test-torch` has neither.
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)
    if for_matmul:
        weights, scales = warpkiln.quantize_mxfp4(random.standard_normal((3, 16, 64), np.float32))
        x, bias = random.standard_normal((8, 64)).astype(np.float16), np.ones(16, np.float32)
        arrays = {"x": x.astype(ml_dtypes.float8_e4m3fn).view(np.uint8), "weights": weights[0], "scales": scales[0]}
        save_file({"x": x, "weights": weights, "scales": scales, "bias": bias}, folder / "in.safetensors")
        save_file(arrays | {"x": x, "b": bias}, folder / "layer.safetensors")
    else:
        tensors = dict(zip("qkv", random.standard_normal((3, 1, 40, 2, 16), np.float32), strict=True))
        save_file(tensors, folder / "in.safetensors")
        arrays = {name: tensor.astype(ml_dtypes.bfloat16).view(np.uint16) for name, tensor in tensors.items()}
        arrays["bias"] = random.standard_normal((40, 40), np.float32)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def test_every_block_is_checked():
    assert sum(page.read_text().count("```") for page in PAGES) == 2 * len(BLOCKS)
    assert {block.language for block in BLOCKS} == {"python", "sh", "console", "cpp", "c", "cmake", "text"}
    commands = [command for block in examples("sh") + examples("console") for command in block.commands]
    for pattern in [*NEVER_RUN, *ONLY_IN_FULL, *WITHOUT_A_GPU, *SHORTENED]:
        assert any(re.search(pattern, command) for command in commands), f"no command matches {pattern}"
    for name in filter(None, (block.file_name for block in BLOCKS)):
        assert any(name in command for command in commands), f"no command reads {name}"


def needs_pytorch(block):
    return re.search(r"^import (torch|transformers)", block.text, re.MULTILINE)


@each([block for block in examples("python") if not needs_pytorch(block)])
def test_python(block, tmp_path):
    if "vulkan" in block.text:
        need_vulkan()
    run([sys.executable, "-c", block.text], tmp_path, compiles=FULL or "vulkan" in block.text)


@each([block for block in examples("python") if needs_pytorch(block)])
def test_pytorch(block, monkeypatch, request):
    """In this process, since importing PyTorch takes longer than the examples."""
    torch = pytest.importorskip("torch")
    if "from_pretrained" in block.text:
        if not FULL:
            pytest.skip("downloads a model; set WARPKILN_TEST_FULL=1")
        pytest.importorskip("transformers")
    if "init_process_group" in block.text:
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        request.addfinalizer(torch.distributed.destroy_process_group)
    exec(compile(block.text, block.place, "exec"), {})


@each([block for block in examples("sh") if not all(map(why_not_run, block.commands))])
def test_shell(block, checkout):
    if "vulkan" in block.text:
        need_vulkan()
    write_inputs(checkout, for_matmul="warpkiln matmul" in block.text)
    run_shell([as_run(command) for command in block.commands if not why_not_run(command)], checkout)


@each(examples("console"))
def test_excerpt(block, checkout):
    def unnumbered(line):
        return re.sub(r"(%|\bv)\d+", r"\1", line.strip())

    command, *lines = block.text.splitlines()
    printed = "\n".join(map(unnumbered, run_shell([command.removeprefix("$ ")], checkout).splitlines()))
    start = 0
    for piece in re.split(r"^\.\.\.\n", "".join(f"{unnumbered(line)}\n" for line in lines), flags=re.MULTILINE):
        pattern = "^" + ".*".join(map(re.escape, piece.rstrip().split("..."))) + "$"
        found = re.compile(pattern, re.MULTILINE).search(printed, start)
        assert found, f"the command does not go on to print:\n{piece}"
        start = found.end()


def is_whole(block):
    return "int main(" in block.text


@each(list(filter(is_whole, examples("c") + examples("cpp"))))
def test_program(block, checkout):
    (checkout / f"main.{block.language}").write_text(block.text)
    libraries = "-Lbuild -lwarpkiln" if block.language == "c" else "build/libwarpkiln.a -lfmt -ldl -pthread"
    build = f"{COMPILERS[block.language]} -Iinclude main.{block.language} {libraries} -o main"
    run_shell([build, "LD_LIBRARY_PATH=build ./main"], checkout)


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_fragments_compile(language, checkout):
    source = DECLARED[language]
    fragments = [block for block in examples(language) if not is_whole(block) and block.text not in LESSONS]
    for index, block in enumerate(fragments):
        page, line = block.place.split(":")
        source += "".join(re.findall(r"^#include.*\n", block.text, re.MULTILINE))
        body = re.sub(r"^#include.*", "", block.text, flags=re.MULTILINE)
        source += f'#line {line} "{page}"\nvoid fragment_{index}(void) {{\n{body}}}\n'
    (checkout / f"fragments.{language}").write_text(source)
    run_shell([f"{COMPILERS[language]} -fsyntax-only -Iinclude -Isrc fragments.{language}"], checkout)


def set_aside():
    for block in examples("sh"):
        for command in block.commands:
            if reason := why_not_run(command):
                yield pytest.param(f"`{command}` {reason}", id=block.place)
            elif as_run(command) != command:
                yield pytest.param(f"`{command}` needs a GPU or time, so runs as `{as_run(command)}`", id=block.place)
    for block in examples("cmake"):
        yield pytest.param(f"{block.place} is part of a project, as scripts/check-packages builds one", id=block.place)


@pytest.mark.parametrize("reason", list(set_aside()))
def test_not_run_as_written(reason):
    """`pytest -rs` lists these."""
    pytest.skip(reason)


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "demo" / "README.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_file_names_resolve(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    names = re.findall(r"`((?:bench|cli|demo|examples|include|python|scripts|src|tests)/[\w/.-]*)`", prose_of(page))
    assert broken + [name for name in names if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in PAGES[0].read_text()] == []
