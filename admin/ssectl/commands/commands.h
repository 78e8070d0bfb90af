/* The function that runs each ssectl command. Each prints its own errors on standard error. */
#pragma once

#include "admin/ssectl/cli/command.h"

enum status run_publish(const struct invocation *invocation);
enum status run_finish(const struct invocation *invocation);
enum status run_stats(const struct invocation *invocation);
enum status run_health(const struct invocation *invocation);
enum status run_streams(const struct invocation *invocation);
enum status run_troubled(const struct invocation *invocation);
enum status run_ended(const struct invocation *invocation);
enum status run_topics(const struct invocation *invocation);
enum status run_close(const struct invocation *invocation);
enum status run_revoke(const struct invocation *invocation);
enum status run_reload(const struct invocation *invocation);
enum status run_watch(const struct invocation *invocation);
enum status run_top(const struct invocation *invocation);
enum status run_tail(const struct invocation *invocation);
enum status run_token(const struct invocation *invocation);
