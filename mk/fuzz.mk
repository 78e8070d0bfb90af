# `make fuzz` runs each tests/fuzz/fuzz_NAME.c for FUZZ_SECONDS; `make fuzz-NAME` runs one.
# Seeds are the files in tests/fuzz/seeds/NAME/, and tests/fuzz/NAME.dict is used if it exists.
# What a run learns, and any input that fails, stays under build/fuzz/.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 10
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FLAGS_fuzz := -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-%)
ifneq ($(VARIANT),fuzz)
fuzz $(FUZZ_NAMES:%=fuzz-%):
	@scripts/install-packages build fuzz
	@$(MAKE) --no-print-directory VARIANT=fuzz CC=$(FUZZ_CC) $@
else
fuzz: $(FUZZ_NAMES:%=fuzz-%)

$(OUT)/fuzz_%: $(OUT)/obj/tests/fuzz/fuzz_%.o $(LIBRARY)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(BROKER_LIBS)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(OUT)/fuzz_%
	@mkdir -p $(OUT)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(OUT)/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(OUT)/corpus/$* $(wildcard tests/fuzz/seeds/$*) >$(OUT)/$*.log 2>&1 \
		|| { tail -n 60 $(OUT)/$*.log; exit 1; }
	@echo "fuzz $*: $$(grep '^Done' $(OUT)/$*.log)"
endif
