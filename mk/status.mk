# The status page is embedded by the assembler, which the compiler's dependency lists do not cover.

$(OUT)/obj/admin/assets.o: $(wildcard admin/status/*)
