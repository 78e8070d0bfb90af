/* Reports every failed allocation as the degradation `out_of_memory`, so that the code which
 * handles a failure need not also report it. */
#pragma once

/* Extends the reports to allocations inside libevent and jansson. Call it before using either. */
void allocation_watch_libraries(void);
