/* The fields of the commands' replies, for the rows in table.c. */
#pragma once

#include "base/commands/fields.h"

extern const struct reply_field id_reply[], touch_reply[], deleted_reply[], closed_reply[],
    topic_reply[], history_reply[], presence_reply[], topics_reply[], streams_reply[],
    health_reply[], upgrade_reply[], backup_reply[], stats_reply[], refused_reply[], event_reply[],
    publishers_reply[], why_reply[], pass_reply[];
