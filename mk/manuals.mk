# `make manuals` rewrites what is derived from the tables of configuration keys and of ssectl's
# commands: the JSON Schema, the completion, and the marked parts of man/ and docs/.

.PHONY: manuals
manuals: $(OUT)/dump-tables
	$(PYTHON) scripts/generate_manuals.py $<

$(OUT)/dump-tables: $(call objects,scripts/dump_tables.c $(filter-out %/main.c,$(SSECTL_SOURCES))) \
		$(LIBRARY)
	$(LINK) -o $@ $^ $(SSECTL_LIBS)

test-programs: $(OUT)/dump-tables
