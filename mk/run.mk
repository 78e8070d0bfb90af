# `make run`, and what the targets that install packages share.

# Those targets build in a second make, which starts once the packages are there. It uses every
# core unless the user gave -j.
JOBS ?= $(shell nproc)
PARALLEL = --no-print-directory --output-sync=target $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: run
run:
	@scripts/install-packages build run
	@echo "Building..."
	@$(MAKE) $(PARALLEL) --silent VARIANT=release all
	@exec scripts/run
