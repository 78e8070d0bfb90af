# `make check-musl` compiles every source file against musl's headers. It does not link, because
# Debian's libraries are built for glibc.

MUSL_INCLUDE := build/musl/include
MULTIARCH = $(shell $(CC) -print-multiarch)
# The libraries' and the kernel's headers, without glibc's beside them.
MUSL_BORROWED = $(addprefix /usr/include/,event2 hiredis jansson.h jansson_config.h nghttp2 \
	seccomp.h seccomp-syscalls.h systemd linux asm-generic $(MULTIARCH)/asm $(MULTIARCH)/curl)
MUSL_TARGETS := $(addprefix musl/,broker/main.c $(LIBRARY_SOURCES) $(SSECTL_SOURCES))
.PHONY: check-musl $(MUSL_TARGETS)

check-musl:
	@scripts/install-packages build musl
	@rm -rf $(MUSL_INCLUDE) && mkdir -p $(MUSL_INCLUDE)/openssl
	@ln -s $(MUSL_BORROWED) $(MUSL_INCLUDE)
	@ln -s /usr/include/openssl/* /usr/include/$(MULTIARCH)/openssl/* $(MUSL_INCLUDE)/openssl
	@$(MAKE) $(PARALLEL) --silent --keep-going $(MUSL_TARGETS)
	@echo "musl: clean"

$(MUSL_TARGETS): musl/%:
	musl-gcc $(PREPROCESS) -isystem $(MUSL_INCLUDE) $(WARNINGS) -Werror -fsyntax-only $*
