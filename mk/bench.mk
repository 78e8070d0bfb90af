# `make bench`, `make bench-scale` and `make bench-docs`.
# docs/reference/benchmarks.md gives the method.
# BENCH_ARGS goes to the driver: make bench BENCH_ARGS='--runs 5'

LOAD_SOURCES := $(wildcard bench/load/*.c) base/os/address.c base/util/buffer.c base/util/clock.c base/util/text.c
BUN_MODULES := bench/bun/node_modules/.package-lock.json

.PHONY: bench bench-scale bench-docs bench-setup

bench: bench-setup
	@$(PYTHON) -m bench run standard $(BENCH_ARGS)

bench-scale: bench-setup
	@$(PYTHON) -m bench run scale $(BENCH_ARGS)

bench-docs:
	@$(PYTHON) -m bench docs

bench-setup:
	@scripts/install-packages build bench
	@echo "Building..."
	@$(MAKE) $(PARALLEL) --silent VARIANT=release all build/bench/load $(BUN_MODULES) \
		tests/node/node_modules/.package-lock.json

$(BUN_MODULES): bench/bun/package-lock.json
	cd bench/bun && npm ci --loglevel=error

test-programs: build/bench/load

$(OUT)/bench/load: $(call objects,$(LOAD_SOURCES))
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(shell pkg-config --libs libnghttp2 openssl)
