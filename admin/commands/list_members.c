/* Lists a topic's members by subject. The cursor is the last subject of a page, so it works on any
 * node, and stays valid when members join or leave between two pages. */
#include "admin/commands/list_members.h"

#include "admin/commands/paging.h"
#include "admin/context.h"
#include "base/util/base64url.h"

#include <inttypes.h>

/* A page is built in one turn of the loop. */
#define MAX_LIMIT 10000
#define PAGE_MAX_BYTES (1u << 20)

struct member_page {
    struct buffer out;
    size_t limit, count;
    struct text last_subject;
    bool has_more;
};

static bool add_member(void *context, const struct presence_member *member)
{
    struct member_page *page = context;
    page->has_more = page->count == page->limit || page->out.length >= PAGE_MAX_BYTES;
    if (page->has_more)
        return false;
    buffer_append_text(&page->out, page->count++ ? TEXT(",{") : TEXT("{"));
    presence_member_append_json(&page->out, member);
    buffer_printf(&page->out, ",\"streams\":%" PRIu32 "}", member->streams);
    page->last_subject = member->subject;
    return true;
}

static void write_page(struct admin *admin, struct member_page *page, struct text topic,
                       struct text after)
{
    buffer_append_text(&page->out, TEXT(",\"members\":["));
    size_t count =
        admin->master.list_members(admin->master.context, topic, after, add_member, page);
    buffer_printf(&page->out, "],\"count\":%zu,\"next\":%s", count, page->has_more ? "\"" : "null");
    if (page->has_more) {
        base64url_append(&page->out, page->last_subject);
        buffer_append_text(&page->out, TEXT("\""));
    }
}

bool list_members(struct admin *admin, struct admin_request *request, struct reply *reply)
{
    struct member_page page = {.limit = PAGE_DEFAULT_LIMIT};
    struct text topic = TEXT_ABSENT, cursor = TEXT_ABSENT;
    if (!admin_request_text(request, FIELD_TOPIC, &topic) ||
        !admin_request_limit(request, MAX_LIMIT, &page.limit) ||
        !admin_request_text(request, FIELD_AFTER, &cursor))
        return false;
    const char *problem = topic_error(topic);
    if (problem)
        return error_set(request->error, ERROR_BAD_REQUEST, "\"topic\" %s", problem);
    if (!presence_is_tracked(admin->config, topic))
        reply_warn(reply, "topic", "is not in presence.topics, and so never has members");

    struct buffer after = {0};
    bool is_accepted = cursor.length == 0 || base64url_decode(&after, cursor) ||
                       admin_request_refuse_cursor(request->error);
    if (is_accepted)
        write_page(admin, &page, topic, buffer_text(&after));
    if (page.out.failed)
        is_accepted = error_set(request->error, ERROR_UNAVAILABLE, "the broker is out of memory");
    if (is_accepted)
        reply_succeed(reply, buffer_text(&page.out));
    buffer_free(&after);
    buffer_free(&page.out);
    return is_accepted;
}
