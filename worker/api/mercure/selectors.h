/* Reads the query of a subscription to the hub, without doing any I/O. */
#pragma once

#include "base/model/topic.h"
#include "base/pattern/topic_pattern.h"
#include "shm/presence/subscriptions.h"
#include "worker/http/form.h"

/* It borrows from the query. */
struct mercure_selectors {
    struct form form;
    enum mercure_version version; /* 1.0 if there is any selector of 1.0 */
    struct text cursor;           /* from the query; may be absent */
    struct error error;           /* the first thing that is wrong; ERROR_NONE for nothing */
    size_t count;
    struct text texts[SELECTORS_MAX];
    enum subscription_kind kinds[SELECTORS_MAX];
    struct topic_pattern *patterns[SELECTORS_MAX]; /* NULL for a topic or "*" */
};

/* Finds the version and the selectors. Call mercure_selectors_free afterwards. */
void mercure_selectors_read(struct mercure_selectors *out, struct text query);

/* Checks the selectors, drops those that are repeated, and compiles the patterns. That takes time,
 * so check the token first. `base` is the hub's canonical URL. */
bool mercure_selectors_compile(struct mercure_selectors *selectors, struct text base,
                               struct error *error);

void mercure_selectors_free(struct mercure_selectors *selectors);
