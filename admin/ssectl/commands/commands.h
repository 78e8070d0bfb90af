/* The function that runs each ssectl command. Each prints its own errors on standard error. */
#pragma once

#include "admin/ssectl/client/command_line.h"

enum status run_simple(const struct command_line *command_line);
enum status run_history(const struct command_line *command_line);
enum status run_publish(const struct command_line *command_line);
enum status run_finish(const struct command_line *command_line);
enum status run_stats(const struct command_line *command_line);
enum status run_health(const struct command_line *command_line);
enum status run_streams(const struct command_line *command_line);
enum status run_stuck_or_leaked(const struct command_line *command_line);
enum status run_ended(const struct command_line *command_line);
enum status run_topics(const struct command_line *command_line);
enum status run_backup(const struct command_line *command_line);
enum status run_presence(const struct command_line *command_line);
enum status run_close(const struct command_line *command_line);
enum status run_revoke(const struct command_line *command_line);
enum status run_reload(const struct command_line *command_line);
enum status run_upgrade(const struct command_line *command_line);
enum status run_watch(const struct command_line *command_line);
enum status run_top(const struct command_line *command_line);
enum status run_tail(const struct command_line *command_line);
enum status run_token(const struct command_line *command_line);
enum status run_refused(const struct command_line *command_line);
enum status run_publishers(const struct command_line *command_line);
enum status run_event(const struct command_line *command_line);
enum status run_why(const struct command_line *command_line);
