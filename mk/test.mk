# `make test` and `make soak`. PYTEST_ARGS goes to pytest: make test PYTEST_ARGS='-k heartbeat'

# Debian's python3-* packages are seen by Debian's interpreter alone.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
# End-to-end tests mostly wait, so more of them run at once than there are cores.
TEST_JOBS ?= $(shell echo $$(($(JOBS) < 6 ? 6 : $(JOBS) > 8 ? 8 : $(JOBS))))
PYTEST = cd tests && $(PYTHON) -m pytest -q $(PYTEST_ARGS)

UNIT_TESTS := $(patsubst tests/unit/%.c,$(OUT)/unit/%,$(filter-out tests/unit/support/%, \
	$(wildcard tests/unit/*/test_*.c tests/unit/*/*/test_*.c)))
TRAEFIK := build/traefik/bin/traefik
RELEASE_1 := build/release-1
RELEASE_1_COMMIT := c32a5185917c552f1a514e7cac86358f707c823c
NODE_MODULES := tests/node/node_modules/.package-lock.json

# The tests that exercise the master's threads. They run once more under ThreadSanitizer.
THREAD_UNIT_TESTS := base/os/test_disk_task base/os/test_job_thread broker/test_index \
	broker/test_publisher
THREAD_E2E_TESTS := e2e/history e2e/process/test_reload.py e2e/process/test_shutdown.py \
	e2e/process/test_injected_faults.py e2e/cluster/test_redis_access.py

.PHONY: test test-threads soak test-setup test-programs test-unit $(UNIT_TESTS:=.run)

test: test-setup
	@$(MAKE) $(PARALLEL) --silent VARIANT=release test-unit
	@echo "Building with ASan, UBSan and LSan..."
	@$(MAKE) $(PARALLEL) --silent VARIANT=asan all test-unit
	$(PYTEST) -n $(TEST_JOBS)
	$(PYTEST) -n $(TEST_JOBS) --variant=asan
	@$(MAKE) --no-print-directory test-threads
	@test -x $(TRAEFIK) || command -v traefik >/dev/null || echo "NOT TESTED: the guide to Traefik." \
		"Debian has no Traefik; install it, or micromamba, and run make test again."

test-threads:
	@echo "Building with ThreadSanitizer..."
	@$(MAKE) $(PARALLEL) --silent VARIANT=tsan all $(THREAD_UNIT_TESTS:%=build/tsan/unit/%.run)
	$(PYTEST) -n $(TEST_JOBS) --variant=tsan $(THREAD_E2E_TESTS)

soak: test-setup
	$(PYTEST) --soak --timeout=3600 --capture=tee-sys

test-setup:
	@scripts/install-packages build test
	@echo "Building..."
	@$(MAKE) $(PARALLEL) --silent VARIANT=release test-programs
	@$(MAKE) $(PARALLEL) --silent VARIANT=faults all

# All that the end-to-end tests run. Other makefiles may add to it.
test-programs: all $(NODE_MODULES) $(RELEASE_1)/built $(if $(shell command -v micromamba),$(TRAEFIK))

# The upgrade tests start from 1.0.0, and are skipped in a checkout that lacks its commit. An empty
# environment keeps this build's variables away from that one.
$(RELEASE_1)/built:
	@if git cat-file -e $(RELEASE_1_COMMIT) 2>/dev/null; then \
		mkdir -p $(@D) && git archive $(RELEASE_1_COMMIT) | tar -x -C $(@D) && \
		env -i PATH="$$PATH" make --silent -j$(JOBS) -C $(@D) CFLAGS=-O0 all && touch $@; \
	fi

# Debian does not package Traefik, so it comes from conda-forge. Without it, its tests are skipped.
$(TRAEFIK):
	micromamba create --yes --quiet --prefix $(abspath build/traefik) \
		--override-channels --channel conda-forge traefik=3.7

$(NODE_MODULES): tests/node/package-lock.json
	cd tests/node && npm ci --loglevel=error

# See tests/unit/support/counted_reads.h.
COUNTING_TESTS := $(addprefix $(OUT)/unit/worker/,test_history_model test_replay_cost)
COUNTED_READS := $(addprefix log_reader_,read follow) \
	$(addprefix topic_reader_,row forwards backwards loss deletion scan visibility)
$(COUNTING_TESTS): private LINK += $(COUNTED_READS:%=-Wl,--wrap=%)
$(OUT)/unit/broker/test_tenant_eviction: private LINK += -Wl,--wrap=log_writer_read
$(OUT)/unit/broker/test_log_compaction: private LINK += -Wl,--wrap=fdatasync,--wrap=unlinkat

# The unit tests of one VARIANT. A test's output is shown only if it fails.
test-unit: $(UNIT_TESTS:=.run)

$(UNIT_TESTS:=.run): %.run: %
	@timeout 300 $< > $<.log 2>&1 || { cat $<.log; echo "FAILED: $<"; exit 1; }
	@echo "passed: $< ($$(grep -c '^\[ *OK \]' $<.log) tests)"
