# The short way to build, try and check frit. Each target installs what it needs, and says so first.
BUILD ?= build
VENV ?= .venv
PROGRAMS ?= .programs
DIST ?= dist
PYTHON ?= python3
DEMO_MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
DEMO_PROMPT ?= In two sentences, why is the sky blue?

# Without bytecode on disk, each worker and each rank would compile the tests and pytest's plugins again.
PYTEST := OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(VENV)/bin/python -m pytest -q -n 2
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING -DFRIT_LOCAL="$(LOCAL)" $(CMAKE_FLAGS)
LOCAL :=
MERGED := -DCMAKE_UNITY_BUILD=ON
HAS_GPU := $(wildcard /dev/nvidiactl /dev/dxg /dev/dri/renderD*)
cpu_has = $(shell grep -m1 -ow $1 /proc/cpuinfo)
WITH_TESTS := -DFRIT_TESTS=ON -DFRIT_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python \
  -DFRIT_PROGRAMS=$(abspath $(PROGRAMS))
SOURCES = $(shell find include src apps python examples bench cmake tests -regextype egrep -regex '.*\.(c|h|cpp|hpp|inl|cu|cuh)')
# Makes the virtual environment $1 from the requirements in $2, unless it has them.
environment = @cmp -s $2 $1/$2 || { echo "Installing the Python packages of $2 into $1" && $(PYTHON) -m venv $1 && \
  $1/bin/pip install -q -r $2 && cp $2 $1; }

.NOTPARALLEL:
.PHONY: program demo everything test lavapipe test-vulkan lint format sanitized sanitize arm bundle venv install-check \
  wheel release release-check

program:
	tools/install-packages build
	$(CONFIGURE) -B $(BUILD)
	cmake --build $(BUILD) $(TARGETS)

demo: LOCAL := cuda;vulkan;avx512;portable
demo: TARGETS := --target frit_cli
demo: CONFIGURE += $(MERGED)
demo: program
	$(BUILD)/bin/frit run $(DEMO_MODEL) -p "$(DEMO_PROMPT)" -n 96 </dev/null

venv:
	tools/install-packages build test
	$(call environment,$(VENV),requirements-dev.txt)

everything: venv
	tools/install-programs $(PROGRAMS) shaderc-2026.3 nushell-0.101 nushell-0.111
	$(CONFIGURE) -B $(BUILD) $(WITH_TESTS) $(MERGED)
	cmake --build $(BUILD)

# The whole suite takes the best path that the processor has, so only the lesser ones are run apart.
test: LOCAL := cuda;avx512
test: everything
	$(BUILD)/bin/frit_tests --gtest_brief=1
	for limit in portable $(if $(call cpu_has,avx512f),avx2); do \
	  PYTHONPATH=$(BUILD)/python FRIT_CPU=$$limit $(PYTEST) -k cpu -m "not large" tests/operators tests/arrays || exit; done
	$(if $(call cpu_has,amx_tile),PYTHONPATH=$(BUILD)/python FRIT_CPU=avx512 $(PYTEST) -k cpu tests/operators/test_linear.py tests/operators/test_experts.py)
	PYTHONPATH=$(BUILD)/python $(PYTEST) -k "not vulkan" --dist loadgroup
	$(if $(HAS_GPU),$(MAKE) -o everything test-vulkan,@echo "There is no GPU, so the Vulkan tests were skipped. \`make test-vulkan\` runs them on lavapipe.")

# It takes half as long as Debian 12's. The tests of the backend itself stay on that, so that both are tried.
LAVAPIPE := mesa-lavapipe-26.2.3
ON_LAVAPIPE = $(addprefix VK_ICD_FILENAMES=,$(abspath $(shell find $(PROGRAMS)/$(LAVAPIPE) -name 'lvp_icd*.json' 2>/dev/null)))
lavapipe:
	tools/install-programs $(PROGRAMS) $(LAVAPIPE)

# The tests of a file share shaders, which one worker then compiles once.
VULKAN_TESTS = PYTHONPATH=$(BUILD)/python $(PYTEST) -k "vulkan and not nushell-0.101" -m "not large"
test-vulkan: everything $(if $(HAS_GPU),,lavapipe)
	$(VULKAN_TESTS) tests/vulkan
	$(if $(HAS_GPU),,$(ON_LAVAPIPE)) $(VULKAN_TESTS) --ignore tests/vulkan --dist loadfile

lint: everything
	tools/install-packages lint
	clang-format --dry-run --Werror $(SOURCES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy $(BUILD)/python/frit tools/opgen tools/*.py bench examples
	$(VENV)/bin/python tools/tidy.py $(BUILD)
	$(VENV)/bin/python tools/compile_alone.py $(BUILD)

format: venv
	tools/install-packages lint
	clang-format -i $(SOURCES)
	$(VENV)/bin/ruff format .

# XGrammar is not instrumented, if the main build has compiled it already. Warnings are that build's to judge.
sanitized: LOCAL := avx512
sanitized: venv
	$(CONFIGURE) -B $(BUILD)-sanitize $(WITH_TESTS) -DFRIT_SANITIZE=ON -DFRIT_CUDA=OFF -DFRIT_VULKAN=OFF $(MERGED) \
	  -DFRIT_WERROR=OFF -DFRIT_XGRAMMAR_LIBRARY=$(realpath $(BUILD)/xgrammar/libfrit_xgrammar.a)
	cmake --build $(BUILD)-sanitize

# Nor is Python, so the sanitizers' runtime is preloaded, and its leaks are not ours to check.
# These tests are slow there, and others take the same paths.
UNSANITIZED := loopback or cpu-1-shared or cpu-4-shared or split_models and cpu-3 or nushell-0.101 or every_forced_call
sanitize: sanitized
	$(BUILD)-sanitize/bin/frit_tests --gtest_brief=1
	PYTHONPATH=$(BUILD)-sanitize/python ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(PYTEST) -k "not (cuda or vulkan or $(UNSANITIZED))" -m "not large and not network and not browser and not docs"

arm: venv
	tools/install-packages arm
	tools/check-arm $(BUILD)-arm $(VENV)

# `make test` may just have left out CUDA.
bundle:
	$(MAKE) everything
	tools/bundle/assemble $(BUILD) $(VENV)

install-check: venv
	PYTHON=$(PYTHON) tools/check-install $(DEMO_MODEL)

# The folder and its environment are kept, so that a second build compiles only what changed.
RELEASE := $(BUILD)-release
RELEASED = $(DIST)/frit-$(shell sed -n 's/^project.frit VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
wheel:
	tools/install-packages build wheel
	tools/install-programs $(PROGRAMS) shaderc-2026.3
	$(call environment,$(RELEASE)/venv,requirements-release.txt)
	CMAKE_ARGS="-DFRIT_CUDA=ON -DFRIT_VULKAN=ON -DFRIT_PROGRAMS=$(abspath $(PROGRAMS)) $(CMAKE_FLAGS)" \
	  $(RELEASE)/venv/bin/python tools/release.py wheel $(RELEASE) $(DIST)

release: wheel
	$(RELEASE)/venv/bin/python tools/release.py tarball $(RELEASED)-*.whl $(DIST)

release-check: release
	tools/install-packages root
	tools/check-release $(RELEASED)-*.whl $(RELEASED)-*.tar.gz $(DEMO_MODEL)
