# The short way to build, try and check frit. Each target installs what it needs, and says so first.
BUILD ?= build
VENV ?= .venv
PROGRAMS ?= .programs
PYTHON ?= python3
DEMO_MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
DEMO_PROMPT ?= In two sentences, why is the sky blue?

PYTEST := OPENBLAS_NUM_THREADS=1 $(VENV)/bin/python -m pytest -q -n 2
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING -DFRIT_LOCAL=$(LOCAL) $(CMAKE_FLAGS)
LOCAL := OFF
MERGED := -DCMAKE_UNITY_BUILD=ON
HAS_GPU := $(wildcard /dev/nvidiactl /dev/dxg /dev/dri/renderD*)
cpu_has = $(shell grep -m1 -ow $1 /proc/cpuinfo)
WITH_TESTS := -DFRIT_TESTS=ON -DFRIT_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python \
  -DFRIT_PROGRAMS=$(abspath $(PROGRAMS))
SOURCES = $(shell find include src apps python examples bench cmake tests -regextype egrep -regex '.*\.(c|h|cpp|hpp|inl|cu|cuh)')

.NOTPARALLEL:
.PHONY: program demo everything test test-vulkan lint format sanitize arm bundle venv install-check

program:
	tools/install-packages build
	$(CONFIGURE) -B $(BUILD)
	cmake --build $(BUILD)

demo: LOCAL := ON
demo: CONFIGURE += $(MERGED)
demo: program
	$(BUILD)/bin/frit run $(DEMO_MODEL) -p "$(DEMO_PROMPT)" -n 96 </dev/null

venv:
	tools/install-packages build test
	@cmp -s requirements-dev.txt $(VENV)/requirements-dev.txt || { \
	  echo "Installing the Python packages of requirements-dev.txt into $(VENV)" && $(PYTHON) -m venv $(VENV) && \
	  $(VENV)/bin/pip install -q -r requirements-dev.txt && cp requirements-dev.txt $(VENV); }

everything: venv
	tools/install-programs $(PROGRAMS)
	$(CONFIGURE) -B $(BUILD) $(WITH_TESTS) $(MERGED)
	cmake --build $(BUILD)

# The whole suite takes the best path that the processor has, so only the lesser ones are run apart.
test: everything
	$(BUILD)/bin/frit_tests --gtest_brief=1
	for limit in portable $(if $(call cpu_has,avx512f),avx2); do \
	  PYTHONPATH=$(BUILD)/python FRIT_CPU=$$limit $(PYTEST) -k cpu -m "not large" tests/operators tests/arrays || exit; done
	$(if $(call cpu_has,amx_tile),PYTHONPATH=$(BUILD)/python FRIT_CPU=avx512 $(PYTEST) -k cpu tests/operators/test_linear.py tests/operators/test_experts.py)
	PYTHONPATH=$(BUILD)/python $(PYTEST) -k "not vulkan" --dist loadgroup
	$(if $(HAS_GPU),$(MAKE) test-vulkan,@echo "There is no GPU, so the Vulkan tests were skipped. \`make test-vulkan\` runs them on lavapipe.")

# The tests of a file share shaders, which one worker then compiles once.
test-vulkan: everything
	PYTHONPATH=$(BUILD)/python $(PYTEST) -k "vulkan and not nushell-0.101" -m "not large" --dist loadfile

lint: everything
	tools/install-packages lint
	clang-format --dry-run --Werror $(SOURCES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy $(BUILD)/python/frit tools/opgen tools/*.py bench examples
	$(VENV)/bin/python tools/tidy.py $(BUILD)

format: venv
	tools/install-packages lint
	clang-format -i $(SOURCES)
	$(VENV)/bin/ruff format .

# Python itself is not instrumented, so the sanitizers' runtime is preloaded, and its leaks are not ours to check.
# Nor is XGrammar, if the main build has compiled it already.
# These tests are slow there, and others take the same paths.
UNSANITIZED := loopback or cpu-1-shared or cpu-4-shared or split_models and cpu-3 or nushell-0.101 or every_forced_call
sanitize: venv
	$(CONFIGURE) -B $(BUILD)-sanitize $(WITH_TESTS) -DFRIT_SANITIZE=ON -DFRIT_CUDA=OFF -DFRIT_VULKAN=OFF $(MERGED) \
	  -DFRIT_XGRAMMAR_LIBRARY=$(realpath $(BUILD)/xgrammar/libfrit_xgrammar.a)
	cmake --build $(BUILD)-sanitize
	$(BUILD)-sanitize/bin/frit_tests --gtest_brief=1
	PYTHONPATH=$(BUILD)-sanitize/python ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(PYTEST) -k "not (cuda or vulkan or $(UNSANITIZED))" -m "not large and not network and not browser"

arm: venv
	tools/install-packages arm
	tools/check-arm $(BUILD)-arm $(VENV)

bundle: everything
	tools/bundle/assemble $(BUILD) $(VENV)

install-check: venv
	PYTHON=$(PYTHON) tools/check-install $(DEMO_MODEL)
