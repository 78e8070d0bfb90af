# `make` builds build/sse-broker and build/ssectl, and installs nothing. The other targets are in mk/.

VERSION := 2.0.0

# release, or a test build under build/VARIANT: asan (ASan, UBSan, LSan), tsan (ThreadSanitizer),
# faults (planted faults).
VARIANT ?= release
OUT := $(if $(filter release,$(VARIANT)),build,build/$(VARIANT))

BROKER_PACKAGES := libevent_core libevent_extra libevent_openssl libnghttp2 openssl jansson libsystemd libseccomp hiredis
SSECTL_PACKAGES := openssl jansson libcurl

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(CI)$(WERROR),-Werror)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection
FLAGS_release := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
FLAGS_asan := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# ThreadSanitizer ignores fences, and gcc warns of that. Ours order accesses between processes.
FLAGS_tsan := -O1 -fsanitize=thread -Wno-unknown-warning-option -Wno-tsan
FLAGS_faults := -O1 -DPLANTED_FAULTS
PREPROCESS := -std=c11 -I. -D_GNU_SOURCE -DSSE_BROKER_VERSION='"$(VERSION)"'
COMPILE = $(CC) $(PREPROCESS) $(CPPFLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) $(FLAGS_$(VARIANT))
LINK = $(CC) $(CFLAGS) $(FLAGS_$(VARIANT)) -pthread -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
BROKER_LIBS = $(shell pkg-config --libs $(BROKER_PACKAGES)) -lm
SSECTL_LIBS = $(shell pkg-config --libs $(SSECTL_PACKAGES)) -lm

sources_under = $(sort $(shell find $(1) -name '*.c'))
SSECTL_SOURCES := $(call sources_under,admin/ssectl)
LIBRARY_SOURCES := $(filter-out broker/main.c $(SSECTL_SOURCES), \
	$(call sources_under,base shm worker outgoing admin broker))
objects = $(patsubst %.c,$(OUT)/obj/%.o,$(1))
LIBRARY := $(OUT)/libbroker.a

.PHONY: all clean
all: $(OUT)/sse-broker $(OUT)/ssectl

# broker/process/allocation_watch.c explains --wrap.
$(OUT)/sse-broker: $(call objects,broker/main.c) $(LIBRARY)
	$(LINK) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc -o $@ $^ $(BROKER_LIBS)

$(OUT)/ssectl: $(call objects,$(SSECTL_SOURCES)) $(LIBRARY)
	$(LINK) -o $@ $^ $(SSECTL_LIBS)

$(LIBRARY): $(call objects,$(LIBRARY_SOURCES))
	@rm -f $@
	@$(AR) qcs $@ $^

$(OUT)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(OUT)/unit/%: $(OUT)/obj/tests/unit/%.o $(call objects,$(wildcard tests/unit/support/*.c)) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(BROKER_LIBS) -lcmocka

clean:
	rm -rf build compile_commands.json

.SECONDARY:
include $(wildcard mk/*.mk)
-include $(shell find $(OUT)/obj -name '*.d' 2>/dev/null)
