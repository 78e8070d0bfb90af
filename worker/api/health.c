/* GET /healthz: 200 if this worker can serve subscribers and publishers, and otherwise 503. */
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"

static bool match(const struct config *config, struct text path)
{
    (void)config;
    return text_equals(path, TEXT("/healthz"));
}

static bool check_health(struct worker *worker, struct error *error)
{
    if (worker->draining)
        return error_set(error, ERROR_UNAVAILABLE, "the broker is stopping");
    if (master_silence_ms(worker) >= worker->config->liveness.stuck_after_ms)
        return error_set(error, ERROR_UNAVAILABLE,
                         "the master process has been silent for longer than liveness.stuck_after");
    if (log_tail_poll(worker->log_tail, LOG_TAIL_REQUEST_BUDGET) == LOG_TAIL_FAILED)
        return error_set(error, ERROR_UNAVAILABLE, "this worker cannot read the event log");
    return true;
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    (void)request;
    struct error error;
    if (!check_health(exchange->worker, &error)) {
        exchange_respond_error(exchange, &error);
        return;
    }
    struct response response;
    response_start_json(&response, 200, &exchange->cors);
    response_add_header(&response, TEXT("Cache-Control"), TEXT("no-store"));
    buffer_append_text(&response.body, TEXT("{\"ok\":true}\n"));
    exchange_respond(exchange, &response);
}

const struct handler health_handler = {.match = match, .methods = "GET, HEAD", .head = on_head};
