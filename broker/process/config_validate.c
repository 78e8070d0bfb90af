#include "broker/process/config_validate.h"

#include "base/crypto/tls_server.h"
#include "broker/process/drop_privileges.h"
#include "broker/publish/publisher.h"
#include "worker/api/router.h"

static bool check_certificates(const struct config *config, struct problem *problem)
{
    static const uint8_t unused_ticket_keys[TLS_TICKET_KEY_BYTES];
    struct tls_contexts contexts;
    if (!tls_contexts_load(&contexts, config, unused_ticket_keys, problem))
        return false;
    tls_contexts_free(&contexts);
    return true;
}

static bool check_keys(const struct config *config, struct problem *problem)
{
    struct router *router = router_new();
    if (!router)
        return problem_set(problem, PROBLEM_UNAVAILABLE, "out of memory");
    bool usable = router_configure(router, config, problem);
    router_free(router);
    return usable;
}

static struct config *keep_if_usable(struct config *config, struct problem *problem)
{
    struct account account;
    if (!config)
        return NULL;
    if (check_certificates(config, problem) && check_keys(config, problem) &&
        publisher_check_config(config, problem) && account_find(config->user, &account, problem))
        return config;
    config_free(config);
    return NULL;
}

struct config *settings_load(const char *path, struct problem *problem)
{
    return keep_if_usable(config_load(path, problem), problem);
}

struct config *settings_reload(const struct config *current, struct problem *problem)
{
    return keep_if_usable(config_reload(current, problem), problem);
}
