# The assembler includes the script, so the compiler's list of dependencies lacks it.
$(OUT)/obj/broker/cluster_script.o: broker/cluster.lua
