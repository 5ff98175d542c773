# Each target installs what it needs on Debian or Ubuntu: packages with apt, and Python's tools into .venv.
#
#   make demo            attention on a real model's tensors, on the best device present
#   make test            every test, with or without a GPU
#   make test-full       the same with the long suites, PyTorch, transformers and JAX, then the packages and test-threads
#   make test-torch      the short tests that need PyTorch, with its build for CPUs
#   make test-sanitized  the host's unit tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   make test-threads    the tests of threads and processes under ThreadSanitizer
#   make fuzz            each fuzzer for FUZZ_SECONDS
#   make lint            clang-format, clang-tidy, ruff and mypy
#   make format          rewrites what the formatters would complain of

BUILD ?= build
VENV ?= .venv
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
# A command and its package. Later versions lay some lines out differently.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-22

# The library finds NVRTC in the packages of the first python3 on the path.
export PATH := $(abspath $(VENV))/bin:$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
MAKEFLAGS += --no-print-directory

build_packages := g++ cmake ninja-build ccache git libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev
test_packages := $(build_packages) libgtest-dev libgmock-dev python3-dev clang-22 lld-22 libamdhip64-dev

configure = cmake -S . -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=$(shell command -v ccache)
configure_main = $(configure) -B $(BUILD) -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
run_ctest = ctest --parallel $(JOBS) --output-on-failure --no-tests=error --timeout $(if $(WARPKILN_TEST_FULL),3600,600)
# These simulate or compile whole kernels by the dozen, which under the sanitizers would take many minutes.
whole_kernel_suites := Assembled|Attention|KnownFaults|Mutants|Random[A-Za-z]*|(More)?Variants|[A-Za-z0-9]*Kernels
whole_kernel_tests := (^|/)($(whole_kernel_suites))[.]|^Commands[.](The(Demo|MatrixSample)|FmhaFwd|Tune)|^Matmul[.]IsRight|^Formula[.].*TheSame
cpp_files = $(shell find include src cli python tests examples -name '*.h' -o -name '*.cpp' -o -name '*.c')

.PHONY: build demo test test-full test-torch test-sanitized test-threads fuzz lint format clean
.PHONY: configure-tests build-packages test-packages
.NOTPARALLEL:

build: build-packages
	$(configure_main) -DWARPKILN_TESTS=OFF -DWARPKILN_PYTHON=OFF
	cmake --build $(BUILD) --parallel $(JOBS) --target warpkiln_cli warpkiln_shared

demo: build
	@if [ -e /dev/nvidiactl ] || command -v nvidia-smi >/dev/null; then scripts/install-nvrtc $(VENV); fi
	$(BUILD)/warpkiln attention demo/smollm2-layer15.safetensors -o $(BUILD)/demo.safetensors --causal \
	  --device best --check --time

test: configure-tests
	@scripts/install-nvrtc $(VENV)
	cmake --build $(BUILD) --parallel $(JOBS)
	PYTHONPATH=$(abspath $(BUILD))/python WARPKILN_TEST_COMMAND=$(abspath $(BUILD))/warpkiln python -m pytest -q
	$(run_ctest) --test-dir $(BUILD)

test-full:
	@scripts/install-python $(VENV) torch transformers jax
	$(MAKE) test WARPKILN_TEST_FULL=1
	scripts/check-aarch64 $(BUILD)/warpkiln
	JOBS=$(JOBS) scripts/check-packages
	$(MAKE) test-threads

test-torch: configure-tests
	@scripts/install-torch $(BUILD)-torch $(VENV)/bin/python
	cmake --build $(BUILD) --parallel $(JOBS) --target _core
	PYTHONPATH=$(abspath $(BUILD))/python $(BUILD)-torch/conda/bin/python -m pytest -q \
	  $(patsubst %,tests/python/test_%.py,distributed autograd sdpa flash_attn) tests/python/test_docs.py::test_pytorch

test-sanitized: test-packages
	$(configure) -B $(BUILD)-sanitized -DWARPKILN_SANITIZE=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1
	cmake --build $(BUILD)-sanitized --parallel $(JOBS)
	$(run_ctest) --test-dir $(BUILD)-sanitized --exclude-regex '$(whole_kernel_tests)'

# ThreadSanitizer cannot follow a fork of a process that has threads, and its own memory is not flat.
test-threads: test-packages
	$(configure) -B $(BUILD)-threads -DWARPKILN_SANITIZE_THREADS=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1
	cmake --build $(BUILD)-threads --parallel $(JOBS) --target runtime_tests stress_tests
	TSAN_OPTIONS=halt_on_error=1 $(run_ctest) --test-dir $(BUILD)-threads --label-regex '^(runtime|stress)$$' \
	  --exclude-regex 'Fork|HundredThousand'

fuzz: build-packages
	@scripts/install-packages clang libclang-rt-dev
	$(configure) -B $(BUILD)-fuzz -DWARPKILN_FUZZ=ON -DWARPKILN_TESTS=OFF -DCMAKE_CXX_COMPILER=clang++ \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG='-O1 -g1'
	cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target fuzzers
	set -e; for name in $(notdir $(wildcard tests/fuzz/corpus/*)); do \
	  mkdir -p $(BUILD)-fuzz/corpus/$$name; \
	  $(BUILD)-fuzz/$${name}_fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
	    -artifact_prefix=$(BUILD)-fuzz/$$name- $(BUILD)-fuzz/corpus/$$name tests/fuzz/corpus/$$name; \
	done

lint: configure-tests
	@scripts/install-packages $(CLANG_FORMAT) $(CLANG_TIDY)
	@scripts/install-python $(VENV) -r scripts/lint-requirements.txt
	@$(CLANG_FORMAT) --dry-run --Werror $(cpp_files)
	ruff check .
	ruff format --check .
	mypy
	@python scripts/tidy.py --program $(CLANG_TIDY) --build $(BUILD) --jobs $(JOBS) $(filter %.cpp %.c,$(cpp_files))

format:
	@scripts/install-packages $(CLANG_FORMAT)
	@scripts/install-python $(VENV) -r scripts/lint-requirements.txt
	@$(CLANG_FORMAT) -i $(cpp_files)
	ruff format .

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized $(BUILD)-threads $(BUILD)-torch $(BUILD)-fuzz

configure-tests: test-packages
	@scripts/install-python $(VENV) -r scripts/test-requirements.txt
	$(configure_main) -DWARPKILN_TESTS=ON -DWARPKILN_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python

build-packages:
	@scripts/install-packages $(build_packages)

test-packages:
	@scripts/install-packages $(test_packages)
