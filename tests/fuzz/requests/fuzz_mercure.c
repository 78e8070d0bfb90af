/* Fuzzes the hub's parsers. The input is read as a publisher's form, as a subscriber's query, and
 * as a pattern in each syntax on its first line with a topic on its second. */
#include "base/pattern/canonical_url.h"
#include "base/pattern/pattern_index.h"
#include "tests/fuzz/fuzz.h"
#include "worker/api/mercure/selectors.h"
#include "worker/api/mercure/update_form.h"

#define BASE TEXT("https\n\n\nhub.example\n\n/.well-known/mercure\n\n")

static void read_form(struct text body, enum mercure_version version)
{
    static struct update_form form;
    struct publication update;
    struct error error;
    if (update_form_read(&form, body, version, BASE, &update, &error) &&
        publication_check(&update, SELECTORS_MAX, 1000, &error)) {
        require(update.update.is_public != update.update.is_private);
        require(text_is_printable(update.update.id) && text_is_printable(update.event));
    }
    update_form_free(&form);
}

static void read_query(struct text query)
{
    static struct mercure_selectors selectors;
    struct error error;
    mercure_selectors_read(&selectors, query);
    bool is_valid = mercure_selectors_compile(&selectors, BASE, &error);
    for (size_t i = 0; is_valid && i < selectors.count; i++)
        require(selectors.patterns[i] || text_equals(selectors.texts[i], TEXT("*")) ||
                !stored_topic_error(selectors.texts[i]));
    mercure_selectors_free(&selectors);
}

static void count_visit(void *visits, struct indexed_pattern *entry)
{
    (void)entry;
    ++*(size_t *)visits;
}

/* Whatever matches must be under the pattern's wildcard, and must be found through the index. */
static void match(enum pattern_syntax syntax, struct text source, struct text topic)
{
    struct error error;
    struct indexed_pattern entry = {.pattern = topic_pattern_new(syntax, source, BASE, &error)};
    if (!entry.pattern)
        return;
    struct pattern_index index;
    size_t visits = 0;
    pattern_index_init(&index, &(struct hash_key){{1, 2}});
    require(pattern_index_add(&index, &entry));
    pattern_index_search(&index, topic, SIZE_MAX, count_visit, &visits);
    require(visits == topic_pattern_matches(entry.pattern, topic));
    require(visits == 0 || selector_covers(entry.pattern->selector, topic));
    pattern_index_remove(&entry);
    topic_pattern_release(entry.pattern);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = fuzz_text(data, size), topic = input, source;
    read_form(input, size % 2 ? MERCURE_0 : MERCURE_1);
    read_query(input);
    text_split(&topic, '\n', &source);
    if (source.length == 0 || !text_is_printable(source) || stored_topic_error(topic))
        return 0;
    for (enum pattern_syntax syntax = PATTERN_EXACT; syntax <= PATTERN_URL; syntax++)
        match(syntax, source, topic);
    return 0;
}
