/* Reports every failed allocation as the degradation `out_of_memory`, so that the code which
 * handles a failure need not also report it. */
#pragma once

/* Extends the reports to allocations inside libevent. Call it before using libevent. Those of
 * jansson go through base/util/json_load.c, and so are reported too. */
void allocation_watch_libraries(void);
