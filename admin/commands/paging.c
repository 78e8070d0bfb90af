/* Writes one page of a stream listing. A page ends after `limit` streams or PAGE_MAX_BYTES bytes.
 * Its `next` is null only if no stream follows. */
#include "admin/commands/paging.h"

#include "admin/streams/stream_json.h"

#define PAGE_MAX_BYTES (8u << 20)

bool page_begin(struct page *page, struct sliced_job *job, struct admin_request *request,
                struct text *after)
{
    *page = (struct page){.admin = job->admin, .out = &job->answer, .limit = PAGE_DEFAULT_LIMIT};
    *after = TEXT_ABSENT;
    buffer_append_text(page->out, TEXT(",\"streams\":["));
    return filter_read(&page->filter, request) && search_read(&page->search, request) &&
           admin_request_limit(request, SIZE_MAX, &page->limit) &&
           admin_request_text(request, FIELD_AFTER, after);
}

void page_free(struct page *page)
{
    filter_free(&page->filter);
    buffer_free(&page->text);
}

bool page_wants(const struct page *page, const struct stream_info *info)
{
    return filter_matches(&page->filter, info) && search_matches_stream(&page->search, info);
}

bool page_add(struct page *page, const struct stream_info *info, uint64_t now_ms)
{
    if (page->count == page->limit || page->out->length >= PAGE_MAX_BYTES) {
        page->has_more = true;
        return false;
    }
    buffer_append_text(page->out, page->count++ ? TEXT(",{") : TEXT("{"));
    stream_json_append_members(page->out, page->admin, info, now_ms);
    buffer_append_text(page->out, TEXT("}"));
    return true;
}

void page_end(struct page *page)
{
    if (page->has_more)
        buffer_printf(page->out, "],\"next\":\"%s\"", page->next);
    else
        buffer_append_text(page->out, TEXT("],\"next\":null"));
}
