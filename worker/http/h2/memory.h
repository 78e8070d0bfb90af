/* The allocator for nghttp2's sessions. */
#pragma once

#include <nghttp2/nghttp2.h>

nghttp2_mem *h2_memory(void);
