# `make fuzz` runs each fuzz_NAME.c under tests/fuzz/ for FUZZ_SECONDS; `make fuzz-NAME` runs one.
# Seeds are the files in tests/fuzz/seeds/NAME/, and tests/fuzz/NAME.dict is used if it exists.
# What a run learns, and any input that fails, stays under build/fuzz/.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 10
FUZZ_SOURCES := $(wildcard tests/fuzz/fuzz_*.c tests/fuzz/*/fuzz_*.c)
FUZZ_NAMES := $(patsubst fuzz_%.c,%,$(notdir $(FUZZ_SOURCES)))
FLAGS_fuzz := -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-%)
ifneq ($(VARIANT),fuzz)
fuzz $(FUZZ_NAMES:%=fuzz-%):
	@scripts/install-packages build fuzz
	@$(MAKE) --no-print-directory VARIANT=fuzz CC=$(FUZZ_CC) $@
else
fuzz: $(FUZZ_NAMES:%=fuzz-%)

$(foreach source,$(FUZZ_SOURCES),$(eval $(OUT)/$(notdir $(source:.c=)): $(call objects,$(source))))
$(FUZZ_NAMES:%=$(OUT)/fuzz_%): $(LIBRARY)
	$(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(LIBRARY) $(BROKER_LIBS)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(OUT)/fuzz_%
	@mkdir -p $(OUT)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(OUT)/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(OUT)/corpus/$* $(wildcard tests/fuzz/seeds/$*) >$(OUT)/$*.log 2>&1 \
		|| { tail -n 60 $(OUT)/$*.log; exit 1; }
	@echo "fuzz $*: $$(grep '^Done' $(OUT)/$*.log)"
endif
