/* URI templates and URL patterns by example, and the pattern index against trying every pattern. */
#include "base/model/topic.h"
#include "base/pattern/pattern_index.h"
#include "tests/unit/support/unit.h"

#define BASE TEXT("https\n\n\nhub.example\n\n/.well-known/mercure\n\n")

/* Each list has topics separated by spaces. */
struct example {
    const char *pattern, *matching, *others;
};

static void assert_topics(const struct topic_pattern *pattern, const char *topics, bool matches)
{
    if (!pattern) {
        fail_msg("the pattern was refused");
        return;
    }
    for (struct text rest = text_from(topics), topic; text_split(&rest, ' ', &topic);) {
        if (topic_pattern_matches(pattern, topic) != matches)
            fail_msg("%.*s: wrong for %.*s", TEXT_FORMAT(pattern->source), TEXT_FORMAT(topic));
        assert_true(!matches || selector_covers(pattern->selector, topic));
    }
}

static void assert_examples(enum pattern_syntax syntax, const struct example *examples,
                            size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct error error;
        struct topic_pattern *pattern =
            topic_pattern_new(syntax, text_from(examples[i].pattern), BASE, &error);
        if (!pattern) {
            fail_msg("%s %s", examples[i].pattern, error.message);
            return;
        }
        assert_topics(pattern, examples[i].matching, true);
        assert_topics(pattern, examples[i].others, false);
        topic_pattern_release(pattern);
    }
}

static void templates_match_what_their_operators_allow(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"a/{x}", "a/ a/1 a/-._~, a/%2Fx%41 a/{x}", "a a/1/2 a/: a/@ a/% a/%2 a/= a/é b/1"},
        {"a/{+x}", "a/ a/:/?#[]@!$&'()*+;=%20", "a/%zz a/< a/é"},
        {"a{#x}", "a a# a#/?", "a/ ab"},
        {"a{/x}", "a a/ a/1", "a1 a/1/2"},
        {"a{/x,y}", "a a/1 a/1/2", "a/1/2/3"},
        {"a{/x*}", "a a/1/2/3 a/k=v", "a/:"},
        {"a{.x}", "a a.json a.tar.gz", "ajson a./"},
        {"a{?x}", "a a?x=1 a?other=2", "a?x=1&y=2 a&x=1"},
        {"a{?x,y}{&z}", "a?x=1&y=2 a?x&y&z a&z=1", "a?1&2&3&4"},
        {"a{;x,y}", "a;x a;x=1;y=2", "a;1;2;3"},
        {"{x*}", "k=v,l=w", "k/v"},
        {"{x:3}/b", "longer/b", "x/bb"},
        {"{x}{y}-{z}", "1-2 ---", "12"},
        /* These are not valid, and so are plain text. */
        {"a/{x", "a/{x", "a/1"},
        {"a/{}", "a/{}", "a/"},
        {"{x}}", "{x}}", "1}"},
        {"%{x}", "%{x}", "%41"},
        {"{=x}", "{=x}", "1"},
        {"{x:0}", "{x:0}", "1"},
        {"a/*", "a/*", "a/b"},
    };
    assert_examples(PATTERN_URI_TEMPLATE, examples, COUNT_OF(examples));
}

static void url_patterns_match_component_by_component(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"https://a.com/books/:id", "https://a.com/books/1 HTTPS://u:p@A.com:443/x/../books/1?q#h",
         "https://a.com/books/ https://a.com/books/1/2 https://a.com/Books/1 "
         "https://a.com:8/books/1"},
        {"https://:sub.a.com", "https://x.a.com/any",
         "https://x.y.a.com/ https://a.com/ https://[/"},
        {"https://*.a.com/x", "https://x.y.a.com/x",
         "https://evil.com/.a.com/x https://a.com@evil.com/x"},
        {"/books/:id?", "/books /books/1 https://hub.example/books/1",
         "/books/ https://a.com/books/1"},
        {"/books/:id+", "/books/1 /books/1/2", "/books /books/1/"},
        {"/books/:id*", "/books /books/1/2", "/books1"},
        {"/book{s}?/*", "/book/ /books/1/2", "/books /bookss/1"},
        {"/a\\*/é", "/a*/é /a*/%C3%A9", "/ab/é"},
        {"/a?q=:value", "/a?q=1#h", "/a /a?q="},
        {"rooms/:id", "rooms/1 /.well-known/rooms/1", "/rooms/1"},
        {"urn\\:book\\::id", "urn:book:1/2", "urn:film:1"},
        {"http{s}?://a.com:*/", "http://a.com https://a.com:8/", "ftp://a.com/"},
    };
    assert_examples(PATTERN_URL, examples, COUNT_OF(examples));
}

static void malformed_url_patterns_are_refused(void **state)
{
    (void)state;
    static const char *const sources[] = {"/(a)",         "/:a/:a",  "/{a",
                                          "/a}",          "/{{a}}",  "/a+",
                                          "/a\\",         "/{:a:b}", "https://a.com:8x/",
                                          "https://a b/", "/a/:"};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct error error;
        if (topic_pattern_new(PATTERN_URL, text_from(sources[i]), BASE, &error))
            fail_msg("%s was accepted", sources[i]);
        assert_int_equal(error.code, ERROR_BAD_REQUEST);
    }
}

/* A matcher that backtracks would not finish this. */
static void the_worst_pattern_takes_bounded_time(void **state)
{
    (void)state;
    static char topic[TOPIC_MAX_BYTES];
    memset(topic, 'a', sizeof topic);
    for (enum pattern_syntax syntax = PATTERN_URI_TEMPLATE; syntax <= PATTERN_URL; syntax++) {
        struct buffer source = {0};
        for (size_t i = 0; i < PATTERN_MAX_VARIABLES; i++)
            buffer_append_text(&source, syntax == PATTERN_URL ? TEXT("{a*}*") : TEXT("{+x}a"));
        buffer_append_text(&source, TEXT("b"));
        struct error error;
        struct topic_pattern *pattern =
            topic_pattern_new(syntax, buffer_text(&source), BASE, &error);
        assert_non_null(pattern);
        assert_false(topic_pattern_matches(pattern, (struct text){topic, sizeof topic}));
        topic_pattern_release(pattern);
        buffer_free(&source);
    }
}

struct entry {
    struct indexed_pattern indexed;
    size_t visits;
};

static void count_visit(void *context, struct indexed_pattern *indexed)
{
    (void)context;
    container_of(indexed, struct entry, indexed)->visits++;
}

static void add(struct pattern_index *index, struct entry *entry, enum pattern_syntax syntax,
                struct text source)
{
    struct error error;
    entry->indexed.pattern = topic_pattern_new(syntax, source, BASE, &error);
    assert_true(!entry->indexed.pattern || pattern_index_add(index, &entry->indexed));
}

static void drop(struct entry *entry)
{
    if (entry->indexed.pattern)
        pattern_index_remove(&entry->indexed);
    topic_pattern_release(entry->indexed.pattern);
    entry->indexed.pattern = NULL;
}

static void the_index_finds_exactly_the_matching_patterns(void **state)
{
    (void)state;
    static const char *const pieces[] = {"/",   "/",    "a",    "b", "1",  "-",   "A",
                                         "{x}", "{/x}", "{+x}", "*", ":n", "{a}?"};
    static struct entry entries[300];
    struct pattern_index index;
    pattern_index_init(&index, &(struct hash_key){{1, 2}});
    uint64_t seed = first_seed();
    struct buffer text = {0};
    size_t matches = 0;
    for (int round = 0; round < 4000; round++) {
        bool is_topic = round % 2;
        buffer_clear(&text);
        for (uint32_t left = 1 + random_below(&seed, 6); left > 0; left--)
            buffer_append_text(
                &text, text_from(pieces[random_below(&seed, is_topic ? 8 : COUNT_OF(pieces))]));
        if (!is_topic) {
            struct entry *entry = &PICK(&seed, entries);
            drop(entry);
            add(&index, entry, random_below(&seed, 3), buffer_text(&text));
            continue;
        }
        pattern_index_search(&index, buffer_text(&text), SIZE_MAX, count_visit, NULL);
        for (struct entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
            const struct topic_pattern *pattern = entry->indexed.pattern;
            assert_int_equal(entry->visits,
                             pattern && topic_pattern_matches(pattern, buffer_text(&text)));
            matches += entry->visits;
            entry->visits = 0;
        }
    }
    assert_true(matches > 1000);
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        drop(&entries[i]);
    assert_true(list_is_empty(&index.groups));
    buffer_free(&text);
}

static void few_of_ten_thousand_patterns_are_tried(void **state)
{
    (void)state;
    static const char *const shapes[][2] = {{"https://a.com/{shop}/orders/", "/{id}"},
                                            {"https://a.com/books/orders", "{?page}"}};
    static const char *const topics[] = {"https://a.com/x/orders/9876/y",
                                         "https://a.com/books/orders9876"};
    static struct entry entries[10000];
    struct buffer source = {0};
    for (size_t shape = 0; shape < COUNT_OF(shapes); shape++) {
        struct pattern_index index;
        pattern_index_init(&index, &(struct hash_key){{1, 2}});
        for (size_t i = 0; i < COUNT_OF(entries); i++) {
            buffer_clear(&source);
            buffer_printf(&source, "%s%zu%s", shapes[shape][0], i, shapes[shape][1]);
            add(&index, &entries[i], PATTERN_URI_TEMPLATE, buffer_text(&source));
        }
        assert_in_range(
            pattern_index_search(&index, text_from(topics[shape]), SIZE_MAX, count_visit, NULL), 1,
            30);
        assert_int_equal(entries[9876].visits, shape + 1);
        for (size_t i = 0; i < COUNT_OF(entries); i++)
            drop(&entries[i]);
    }
    buffer_free(&source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(templates_match_what_their_operators_allow),
        cmocka_unit_test(url_patterns_match_component_by_component),
        cmocka_unit_test(malformed_url_patterns_are_refused),
        cmocka_unit_test(the_worst_pattern_takes_bounded_time),
        cmocka_unit_test(the_index_finds_exactly_the_matching_patterns),
        cmocka_unit_test(few_of_ten_thousand_patterns_are_tried),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
