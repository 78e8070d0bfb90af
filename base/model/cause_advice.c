/* The advice for each cause. Only the stream's worker can close it, so closing does not help when
 * that worker is stalled. */
#include "base/model/cause_advice.h"

#define REPORT_IT "report it, with the log's line about the leak."

/* clang-format off */
const struct cause_advice cause_advice[CAUSE_COUNT] = {
    [CAUSE_NOT_READING] = {.closing_helps = true, .text =
        "Look for a paused tab, a blocked program or a slow proxy. It catches up if it reads "
        "again, and ends after liveness.stall_timeout if not. Closing it now is safe."},
    [CAUSE_H2_WINDOW] = {.closing_helps = true, .text =
        "The client's code has stopped reading this response. It catches up if it reads again, "
        "and ends after liveness.stall_timeout if not. Closing it spares its sibling streams."},
    [CAUSE_UNACKNOWLEDGED] = {.closing_helps = true, .text =
        "Usually a device that slept or lost its network. It ends after liveness.peer_timeout. If "
        "many show at once, check the network and the load balancer."},
    [CAUSE_WORKER_STALLED] = {.text =
        "The client is not at fault: see whether the worker is stopped or starved of CPU. It is "
        "replaced after liveness.worker_timeout, or at once if you kill it; clients then resume."},
    [CAUSE_SOCKET_GONE] = {.text =
        "The audit releases the stream as soon as its worker runs. If the worker was not stalled, "
        "this is a bug in the broker: " REPORT_IT},
    [CAUSE_H2_STREAM_GONE] = {.text =
        "The audit releases the stream. This is a bug in the broker: " REPORT_IT},
    [CAUSE_NOT_COMPLETED] = {.text =
        "The audit releases the stream. This is a bug in the broker: " REPORT_IT},
};
/* clang-format on */
