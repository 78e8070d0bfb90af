/* The findings are a sparse array of pages. Each page has a bitmap of its flagged slots. */
#include "admin/streams/findings.h"

#include <assert.h>
#include <stdlib.h>

struct findings_page {
    uint64_t flags[FINDINGS_PER_PAGE / 64];
    struct finding findings[FINDINGS_PER_PAGE];
};

static struct findings_page *page_of(const struct findings *findings, uint32_t index)
{
    assert(index < STREAM_TABLE_MAX_SLOTS);
    return findings->pages[index / FINDINGS_PER_PAGE];
}

static uint64_t *flags_of(struct findings_page *page, uint32_t index)
{
    return &page->flags[index % FINDINGS_PER_PAGE / 64];
}

const struct finding *findings_get(const struct findings *findings, struct stream_handle handle)
{
    const struct findings_page *page = page_of(findings, handle.index);
    const struct finding *finding = page ? &page->findings[handle.index % FINDINGS_PER_PAGE] : NULL;
    return finding && finding->generation == handle.generation ? finding : NULL;
}

struct finding findings_copy(const struct findings *findings, struct stream_handle handle)
{
    const struct finding *finding = findings_get(findings, handle);
    return finding ? *finding : (struct finding){.generation = handle.generation};
}

bool findings_put(struct findings *findings, uint32_t index, const struct finding *finding)
{
    bool is_clean =
        finding->leak == CAUSE_NONE && finding->stall == CAUSE_NONE && !finding->is_reported_stuck;
    struct findings_page *page = page_of(findings, index);
    if (!page && is_clean)
        return true;
    if (!page) {
        page = calloc(1, sizeof *page);
        if (!page)
            return false;
        uint32_t number = index / FINDINGS_PER_PAGE;
        findings->pages[number] = page;
        if (number >= findings->page_limit)
            findings->page_limit = number + 1;
    }
    page->findings[index % FINDINGS_PER_PAGE] = *finding;
    if (is_clean)
        findings_unflag(findings, index);
    else
        *flags_of(page, index) |= 1ull << index % 64;
    return true;
}

void findings_unflag(struct findings *findings, uint32_t index)
{
    struct findings_page *page = page_of(findings, index);
    if (page)
        *flags_of(page, index) &= ~(1ull << index % 64);
}

uint32_t findings_next_flagged(const struct findings *findings, uint32_t from)
{
    while (from / FINDINGS_PER_PAGE < findings->page_limit) {
        struct findings_page *page = page_of(findings, from);
        uint64_t flags = page ? *flags_of(page, from) >> from % 64 : 0;
        if (flags)
            return from + (uint32_t)__builtin_ctzll(flags);
        uint32_t stride = page ? 64 : FINDINGS_PER_PAGE;
        from += stride - from % stride;
    }
    return UINT32_MAX;
}

void findings_free(struct findings *findings)
{
    for (uint32_t i = 0; i < findings->page_limit; i++)
        free(findings->pages[i]);
    memset(findings, 0, sizeof *findings);
}
