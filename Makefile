# Needs Python 3.11 or later and make. Everything else goes into .venv and tilemac's cache.
# Paths here are relative, so the checkout may lie under any name.

PYTHON ?= python3
VENV ?= .venv
# SCALE-Sim needs an older NumPy, so it has an environment of its own.
SCALESIM = build/scalesim
# So has PyTorch, since transformers needs an older tokenizers. On Linux, pip's usual torch brings
# gigabytes of CUDA; INSTALL_TORCH may name an installer of the CPU build.
TORCH = build/torch
# Arm's compiler, a peer that only `make bench` runs.
VELA = build/vela
INSTALL_TORCH ?= $(TORCH)/bin/python -m pip install --quiet --no-compile
# Every dependency at the lowest version that pyproject.toml allows.
MINIMUM = build/minimum
# The first release's source, which CPU times are compared with.
RELEASED = build/released
EXTRAS = dev,plot,examples,fpga,sweep,tflite,onnx,check,generate
# What `make soc` runs if it is given no MODEL.
MLPERF_TINY = ../shared/mlperf-tiny
RUN = $(VENV)/bin/python -m
PYTEST = $(RUN) pytest -n auto --dist loadfile

# Lowest layer first. The filter leaves out most simulators but Verilator's of `tiny`.
QUICK = tests/spec tests/hw/control tests/sim/model tests/compiler \
	tests/firmware/test_build.py tests/firmware/test_image.py tests/driver tests/fuzz
QUICK_FILTER = -k "not cxxrtl and not default and not large and not odd \
	and not hls_units and not (rtl and float)"
# The quick tests use few of the dependencies. These use the command line's and the front ends'.
SURFACE = tests/cli/test_commands.py tests/cli/test_matmul.py tests/cli/arrays \
	tests/frontends/test_ports.py tests/frontends/tflite tests/frontends/onnx/test_models.py \
	tests/frontends/onnx/test_layers.py tests/frontends/onnx/test_products.py \
	tests/benchmarks/test_perplexity.py tests/test_examples.py

.PHONY: help demo setup bench baseline test quick lint fuzz formal soak test-boards test-install
.PHONY: fuzz-kernels test-netlist bitstreams circuits mutate coverage
.PHONY: soc test-ip bench-asic bench-firmware bench-host
.PHONY: test-hls test-hls-timing bench-hls test-browser test-tour test-minimum
.PHONY: test-torch distilgpt2 bench-vit bench-onnx test-models
.PHONY: bench-board bench-edge bench-formats bench-bf16 bench-perplexity bench-area bench-lm bench-sim

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.base ## Run a matmul on the RTL and check it against NumPy
	$(RUN) tilemac demo

setup: $(VENV)/.dev ## Install everything and run nothing
	$(RUN) tilemac tools install

test: setup ## Run the test suite
	$(PYTEST) --junitxml=build/junit.xml

quick: setup ## Check the tiny preset, lowest layer first
	$(RUN) pytest -x $(QUICK_FILTER) $(QUICK)

lint: $(VENV)/.dev ## Check style, types and the direction of imports
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(VENV)/bin/lint-imports

fuzz: setup ## Run 100,000 random command buffers on the RTL and the model, and compare
	$(RUN) tests.fuzz.campaign

fuzz-kernels: setup ## Run 15,000 random kernels on the model and in the interpreter, and compare
	$(RUN) tests.language.random_kernels 0 10000
	$(RUN) tests.language.random_floats 0 5000

formal: $(VENV)/.dev ## Prove the AXI ports, windows, queues, tokens and overlap with SymbiYosys
	$(RUN) pytest -n auto tests/formal/proofs.py

mutate: setup ## Plant faults one at a time, and check that the tests catch each
	$(RUN) tests.mutation.campaign

coverage: setup ## Measure the gateware's line and toggle coverage
	$(RUN) tests.coverage.measure

soak: setup ## Run 10,000 matmuls from four threads on the RTL, and check for lost memory
	$(RUN) tests.runtime.soak

test-boards: setup ## Run the conformance suite and models over each link of each virtual board
	$(RUN) pytest -m boards tests/conformance tests/transport tests/frontends tests/tools/fpga

test-models: setup ## Run the large public models of ../shared/models, and compare each layer
	$(RUN) pytest -m models tests/frontends tests/cli/test_quantize.py

test-netlist: setup ## Simulate the ULX3S's netlist after technology mapping
	$(RUN) pytest tests/tools/fpga/netlist.py

bitstreams: $(VENV)/.dev ## Place and route each board, into build/
	$(RUN) tilemac build --board tang-primer-20k --output build/tang-primer-20k
	$(RUN) tilemac build --board ulx3s-85f --output build/ulx3s-85f

soc: setup ## Build and simulate a LiteX SoC that runs MODEL on INPUTS, or else MLPerf Tiny's two
ifdef MODEL
	$(VENV)/bin/python examples/litex_soc/run.py $(MODEL) $(INPUTS)
else
	$(VENV)/bin/python examples/litex_soc/run.py $(MLPERF_TINY)/keywords/model.tflite $(MLPERF_TINY)/keywords/*.dat
	$(VENV)/bin/python examples/litex_soc/run.py $(MLPERF_TINY)/cifar10/model.tflite $(MLPERF_TINY)/cifar10/*.dat
endif

test-ip: setup ## Run the exported block with no first values, and the SoC with a wider memory port
	$(RUN) pytest tests/tools/ip/slow.py

bench-asic: $(VENV)/.dev ## Map tiny and default to the cells of LIBERTY, into docs/ip.md
	$(RUN) benchmarks.asic $(LIBERTY)

test-hls: setup ## Co-simulate 500 random programs of the HLS subset
	$(RUN) tests.hls.campaign
	TILEMAC_HLS_SEEDS=100 $(RUN) pytest -q tests/hls/test_released.py

test-hls-timing: $(VENV)/.dev ## Route the HLS examples and 30 random programs, against the delay model
	$(RUN) tests.hls.timing

bench-hls: $(VENV)/.dev ## Compare the HLS dot product's LUTs and Fmax with a hand-written one's
	$(RUN) benchmarks.hls_dot

circuits: $(VENV)/.dev ## Check that each board's circuit is the one whose figures docs/fpga.md gives
	$(RUN) pytest tests/tools/fpga/circuits.py

test-browser: setup ## Drive the explain page in headless Chromium, from PATH or $CHROMIUM
	$(RUN) pytest tests/tools/explain/in_browser.py

test-torch: setup $(TORCH)/.installed ## Test torch.compile, and the language models against transformers
	$(TORCH)/bin/python -m pytest tests/frontends/torch/compiled.py tests/frontends/torch/on_lanes.py \
		tests/frontends/lm/against_transformers.py

distilgpt2: setup $(TORCH)/.installed ## Generate 20 tokens on model, and 1 on the RTL
	$(TORCH)/bin/python examples/torch_distilgpt2.py --device model --tokens 20
	$(TORCH)/bin/python examples/torch_distilgpt2.py --device sim --tokens 1

bench-vit: setup $(TORCH)/.installed ## Run ViT-Base under torch.compile on the RTL, into docs/compile.md
	$(TORCH)/bin/python -m pip install --quiet --no-compile scikit-image
	$(TORCH)/bin/python -m benchmarks.vit

bench-onnx: setup ## Run ResNets and MiniLM on the RTL, into docs/onnx.md
	$(RUN) benchmarks.onnx_models

test-tour: setup ## Try every change in the tour, and the solutions that rebuild the gateware
	$(RUN) pytest tests/tour/slow.py

test-install: setup ## Install from a wheel and from git into clean environments, and run there
	$(RUN) pytest tests/clean_install.py

test-minimum: $(MINIMUM)/.installed ## Run the quick tests with each dependency at its minimum
	$(MINIMUM)/bin/python -m tilemac tools install
	$(MINIMUM)/bin/python -m pytest $(QUICK_FILTER) $(QUICK) $(SURFACE)

bench: setup $(SCALESIM)/.installed bench-edge bench-firmware bench-host bench-sim ## Measure products, models and the simulators, into the docs
	$(RUN) benchmarks.run $(SCALESIM)/bin/python
	$(RUN) benchmarks.onnx_models

bench-sim: setup $(SCALESIM)/.installed $(RELEASED) ## Measure the simulators' speed and builds, into docs/performance.md
	$(RUN) benchmarks.simulation $(SCALESIM)/bin/python $(RELEASED)

bench-host: setup $(RELEASED) ## Measure Python's CPU time beside the first release's, into docs/performance.md
	$(RUN) benchmarks.host_time $(RELEASED)

bench-firmware: setup ## Measure the cycles that the firmware adds to a job, into docs/programming.md
	$(RUN) benchmarks.firmware

bench-board: setup ## Run models on the simulated ULX3S, into docs/boards.md
	$(RUN) benchmarks.board

bench-edge: setup $(VELA)/.installed ## Run TFLite models on the RTL beside Vela's estimates, into docs/models.md
	$(RUN) benchmarks.edge $(VELA)/bin/python

bench-formats: setup ## Measure the cycles of bfloat16, 4-bit and sparse weights, into docs/formats.md
	$(RUN) benchmarks.formats.cycles

bench-bf16: setup ## Run [512, 4096] @ [4096, 4096] in bfloat16 on the RTL and on the model
	$(RUN) benchmarks.formats.full_size

bench-perplexity: setup ## Measure distilgpt2 with float, 8-bit and 4-bit weights
	$(RUN) benchmarks.formats.perplexity

bench-area: setup ## Synthesise each option of the array, and count its cells
	$(RUN) benchmarks.formats.area

bench-lm: setup $(TORCH)/.installed $(RELEASED) ## Measure the language models, into their page
	$(RUN) benchmarks.language_models $(TORCH)/bin/python $(RELEASED)

baseline: setup ## Measure again the cycle counts that the tests expect
	$(RUN) benchmarks.baseline

$(SCALESIM)/.installed: benchmarks/scalesim-requirements.txt | $(VENV)/bin/python
	$(RUN) venv $(SCALESIM)
	$(SCALESIM)/bin/python -m pip install --quiet --requirement $<
	@touch $@

$(VELA)/.installed: benchmarks/vela-requirements.txt | $(VENV)/bin/python
	$(RUN) venv $(VELA)
	$(VELA)/bin/python -m pip install --quiet --requirement $<
	@touch $@

$(TORCH)/.installed: pyproject.toml | $(VENV)/bin/python
	$(RUN) venv $(TORCH)
	$(INSTALL_TORCH) torch==2.13.0
	$(TORCH)/bin/python -m pip install --quiet --no-compile pytest pytest-timeout \
		--editable '.[torch,transformers,generate]'
	@touch $@

$(RELEASED):
	mkdir -p build
	git archive --prefix=$@/ --output=$@.tar 1d78bfc
	tar -xf $@.tar

# pip cannot choose the lowest versions, and uv can.
$(MINIMUM)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(MINIMUM)
	$(MINIMUM)/bin/python -m pip install --quiet uv
	$(MINIMUM)/bin/uv pip install --python $(MINIMUM) --resolution lowest-direct \
		--editable '.[$(EXTRAS)]'
	@touch $@

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "tilemac needs Python 3.11 or later: try make PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.base: pyproject.toml | $(VENV)/bin/python
	$(RUN) pip install --quiet --no-compile --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/bin/python
	$(RUN) pip install --quiet --no-compile --editable '.[$(EXTRAS)]'
	@touch $@ $(VENV)/.base
