# `make lint`, `make format` and `make compile_commands.json`.

SOURCE_FOLDERS := $(wildcard admin base bench broker debian examples outgoing scripts shm tests \
	worker .ci)
# debian/ fills with copies when the package is built.
find_sources = $(sort $(shell find $(SOURCE_FOLDERS) \( -name node_modules -o -path 'debian/*/*' \) \
	-prune -o -type f \( $(1) \) -print))
C_SOURCES := $(call find_sources,-name '*.c')
C_FILES = $(call find_sources,-name '*.[ch]')
PYTHON_FILES = $(call find_sources,-name '*.py')
TYPED_FOLDERS = $(sort $(dir $(filter-out tests/%,$(PYTHON_FILES))))
SHELL_FILES = $(sort $(call find_sources,-name '*.sh' -o -name '*.bash') \
	$(shell awk 'FNR == 1 && /^.!.*[\/ ](ba)?sh/ { print FILENAME } { nextfile }' \
		$(call find_sources,! -name '*.*')))

LINTERS := lint-format lint-includes lint-abi lint-python lint-shell lint-js
TIDY_TARGETS := $(C_SOURCES:%=tidy/%)
.PHONY: lint format $(LINTERS) $(TIDY_TARGETS) compile_commands.json

lint:
	@scripts/install-packages build lint
	@$(MAKE) $(PARALLEL) --silent --keep-going $(LINTERS) $(TIDY_TARGETS)
	@echo "lint: clean"

format:
	@clang-format -i $(C_FILES)

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-includes:
	scripts/check_includes.py

lint-abi:
	scripts/check_abi.py

# Folder by folder, because programs in different folders may share a name.
lint-python:
	pyflakes3 $(PYTHON_FILES)
	for folder in $(TYPED_FOLDERS); do \
		mypy --disallow-untyped-defs --ignore-missing-imports --no-error-summary \
			--cache-dir=build/mypy $$folder*.py || exit; \
	done

lint-shell:
	shellcheck $(SHELL_FILES)

# One file: make tidy/worker/stream/stream.c. On success it would only count warnings in system headers.
$(TIDY_TARGETS): tidy/%:
	@report=$$(clang-tidy --quiet $* -- $(PREPROCESS) $(CPPFLAGS) -DPLANTED_FAULTS 2>&1) \
		|| { printf '%s\n' "$$report"; exit 1; }

comma := ,
compile_command = {"directory": "$(CURDIR)", "file": "$(1)", \
	"command": "$(subst ",\",$(COMPILE)) -c $(1)"}

compile_commands.json:
	$(file >$@,[$(call compile_command,$(firstword $(C_SOURCES))))
	$(foreach source,$(wordlist 2,$(words $(C_SOURCES)),$(C_SOURCES)), \
		$(file >>$@,$(comma)$(call compile_command,$(source))))
	$(file >>$@,])
	@echo "wrote $@"
