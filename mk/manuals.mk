# `make manuals` regenerates the JSON Schema, the OpenAPI description, the bash completion, and the
# marked parts of man/ and docs/reference/, from the tables of configuration keys and of commands.

.PHONY: manuals
manuals: $(OUT)/dump-tables
	$(PYTHON) scripts/generate_manuals.py $<

$(OUT)/dump-tables: $(call objects,scripts/dump_tables.c $(filter-out %/main.c,$(SSECTL_SOURCES))) \
		$(LIBRARY)
	$(LINK) -o $@ $^ $(SSECTL_LIBS)

test-programs: $(OUT)/dump-tables
