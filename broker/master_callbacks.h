/* The functions through which the master's lower layers call upwards. `context` is always the
 * struct master. */
#pragma once

#include "admin/master_api.h"
#include "broker/master.h"
#include "broker/workers/supervisor.h"

/* For supervisor_new. */
void master_on_worker_changed(void *context, struct worker_process *worker,
                              enum worker_change change);
bool master_on_worker_command(void *context, const struct worker_process *worker, uint8_t type,
                              struct text body);
void master_on_keys_changed(void *context);

/* For publisher_open. */
void master_on_log_changed(void *context);
void master_on_record_committed(void *context, const struct record *record);
void master_on_congestion_over(void *context);
void master_on_close_request(void *context, struct close_request request,
                             struct completion completion);

/* For the start and for reloads. Does nothing if presence runs already, or `config` has none. */
bool master_start_presence(struct master *master, const struct config *config, struct error *error);

/* For config_reload_new. */
void master_apply_config(void *context, struct config *next, struct completion completion);

/* For admin_new. */
struct master_api master_api_for_admin(struct master *master);
