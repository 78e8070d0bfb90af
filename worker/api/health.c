/* The two probes, which answer 200 or 503. GET /healthz says whether this worker can serve
 * subscribers and publishers. GET /readyz also says whether the node should get new clients. */
#include "shm/master_heartbeat.h"
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"

static bool match_health(const struct config *config, struct text path)
{
    (void)config;
    return text_equals(path, TEXT("/healthz"));
}

static bool match_readiness(const struct config *config, struct text path)
{
    (void)config;
    return text_equals(path, TEXT("/readyz"));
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

static bool check_readiness(struct worker *worker, struct error *error)
{
    const char *problem = readiness_problem(master_readiness_read(worker->worker_load));
    return problem ? error_set(error, ERROR_UNAVAILABLE, "%s", problem)
                   : check_health(worker, error);
}

static void answer(struct exchange *exchange,
                   bool (*check)(struct worker *worker, struct error *error))
{
    struct error error;
    if (!check(exchange->worker, &error)) {
        exchange_respond_error(exchange, &error);
        return;
    }
    struct response response;
    response_start_json(&response, 200, &exchange->cors);
    response_add_header(&response, TEXT("Cache-Control"), TEXT("no-store"));
    buffer_append_text(&response.body, TEXT("{\"ok\":true}\n"));
    exchange_respond(exchange, &response);
}

static void on_health(struct exchange *exchange, const struct request *request)
{
    (void)request;
    answer(exchange, check_health);
}

static void on_readiness(struct exchange *exchange, const struct request *request)
{
    (void)request;
    answer(exchange, check_readiness);
}

const struct handler health_handler = {
    .match = match_health, .methods = "GET, HEAD", .head = on_health};
const struct handler readiness_handler = {
    .match = match_readiness, .methods = "GET, HEAD", .head = on_readiness};
