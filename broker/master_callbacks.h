/* The hooks through which the master's parts reach each other. None of them knows the others. */
#pragma once

#include "admin/master_api.h"
#include "broker/master.h"
#include "broker/process/config_reload.h"
#include "broker/publish/publisher.h"
#include "broker/workers/supervisor.h"

struct supervisor_hooks wiring_for_supervisor(struct master *master);
struct publisher_hooks wiring_for_publisher(struct master *master);
struct reload_hooks wiring_for_reload(struct master *master);
struct master_api wiring_for_admin(struct master *master);
