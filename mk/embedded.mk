# Files that the assembler builds in, which the compiler's lists of dependencies therefore lack.

$(OUT)/obj/admin/web/assets.o: $(wildcard admin/web/status/*)
$(OUT)/obj/broker/cluster/script.o: $(wildcard broker/cluster/*.lua broker/cluster/scripts/*.lua)
