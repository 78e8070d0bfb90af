# Files that the assembler builds in, which the compiler's lists of dependencies therefore lack.

$(OUT)/obj/admin/assets.o: $(wildcard admin/status/*)
$(OUT)/obj/broker/cluster_script.o: broker/cluster.lua
