/* The topic index as a sorted map: checked against a model through flushes, merges, saves and
 * crashes, with a reader process that is stopped at random, and with damaged files. */
#include "base/util/binary_codec.h"
#include "broker/topics/index_writer.h"
#include "shm/region.h"
#include "shm/topics/index_reader.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEYS 600
#define POSITIONS 12000
#define LISTS 3

struct model {
    uint32_t values[KEYS];          /* 0: none */
    uint16_t key_at[POSITIONS + 1]; /* each position is listed under one key, and under key 0 */
    uint64_t last;                  /* position */
    uint64_t gone_through[LISTS];   /* position p is in list p % LISTS */
};

struct fixture {
    struct test_log log;
    int folder;
    struct event_base *base;
    struct index_writer *writer;
    struct index_reader *reader;
    struct model model;
    unsigned merges, damage_reports;
};

struct filter {
    struct merge_filter base;
    uint64_t gone_through[LISTS];
};

static bool begin_save(void *context, struct buffer *state)
{
    struct fixture *f = context;
    buffer_append(state, &f->model, sizeof f->model);
    return true;
}

static int sync_nothing(void *context)
{
    (void)context;
    return 0;
}

static void end_save(void *context, int errnum)
{
    (void)context;
    assert_int_equal(errnum, 0);
}

static bool keeps_posting(struct merge_filter *base, uint64_t posting)
{
    return posting_position(posting) > ((struct filter *)base)->gone_through[posting_list(posting)];
}

static enum merge_verdict keep_all(struct merge_filter *filter, struct text key, struct text value)
{
    (void)filter, (void)key, (void)value;
    return MERGE_KEEP;
}

static struct merge_filter *begin_merge(void *context, bool has_oldest)
{
    (void)has_oldest;
    struct fixture *f = context;
    struct filter *filter = malloc(sizeof *filter);
    filter->base = (struct merge_filter){keeps_posting, keep_all};
    memcpy(filter->gone_through, f->model.gone_through, sizeof filter->gone_through);
    return &filter->base;
}

static void end_merge(void *context, struct merge_filter *filter, bool succeeded)
{
    ((struct fixture *)context)->merges += succeeded;
    free(filter);
}

static void on_damaged(void *context)
{
    ((struct fixture *)context)->damage_reports++;
}

static void publish_evictions(struct fixture *f)
{
    for (int i = 0; i < LISTS; i++)
        index_writer_shared(f->writer)->summary.gone_through[i] = f->model.gone_through[i];
}

static struct index_reader *new_reader(struct fixture *f)
{
    struct index_reader_options options = {.cache_bytes = 32 << 10, .may_block = true};
    return index_reader_new(index_writer_shared(f->writer), f->folder, options);
}

/* The model becomes what was last saved. */
static int start(struct fixture *f)
{
    struct index_owner owner = {f,        ignore_callback, begin_save, sync_nothing,
                                end_save, begin_merge,     end_merge,  on_damaged};
    struct error error;
    f->writer = index_writer_new(f->base, f->folder, 24 << 10, &owner, &error);
    assert_non_null(f->writer);
    struct buffer state = {0};
    int errnum = index_writer_load(f->writer, &state);
    f->model = (struct model){0};
    if (errnum)
        index_writer_clear(f->writer);
    else
        memcpy(&f->model, state.bytes, sizeof f->model);
    buffer_free(&state);
    publish_evictions(f);
    f->reader = new_reader(f);
    return errnum;
}

static void stop(struct fixture *f)
{
    index_reader_free(f->reader);
    index_writer_free(f->writer);
}

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    test_log_prepare(&f->log);
    f->folder = open(f->log.path, O_RDONLY | O_DIRECTORY);
    f->base = event_base_new();
    assert_int_equal(start(f), ENOENT);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    stop(f);
    event_base_free(f->base);
    close(f->folder);
    test_log_remove(&f->log);
    free(f);
    return 0;
}

/* Keys sort as their numbers do. Some are as long as a key can be. */
static struct index_key key_of(struct index_reader *reader, unsigned number, struct key_bytes *out)
{
    size_t length = (size_t)snprintf(out->bytes, sizeof out->bytes, "k/%03u/", number);
    size_t padding = number % 50 == 7 ? sizeof out->bytes - length : number % 5;
    memset(out->bytes + length, 'x', padding);
    return index_reader_key(reader, (struct text){out->bytes, length + padding});
}

/* A value repeats its number, so a torn one can be told. Its length varies. */
static struct text value_of(uint32_t number, uint32_t out[16])
{
    for (int i = 0; i < 16; i++)
        out[i] = number;
    return (struct text){(const char *)out, number ? (number % 16 + 1) * sizeof number : 0};
}

static void set(struct fixture *f, unsigned number, uint32_t value)
{
    struct key_bytes bytes;
    struct index_key key = key_of(f->reader, number, &bytes);
    assert_true(index_writer_set(f->writer, &key, value_of(value, (uint32_t[16]){0})));
    f->model.values[number] = value;
}

static void post(struct fixture *f, unsigned number, uint64_t position)
{
    struct key_bytes bytes;
    struct index_key key = key_of(f->reader, number, &bytes);
    assert_true(index_writer_add_posting(f->writer, &key, posting_of(position, position % LISTS)));
}

static void run_background_work(struct fixture *f)
{
    event_base_loop(f->base, EVLOOP_NONBLOCK);
    index_writer_step(f->writer);
    if (index_writer_backlog(f->writer) > 24 << 10)
        index_writer_catch_up(f->writer);
}

static void check_value(struct fixture *f, unsigned number)
{
    struct key_bytes bytes;
    struct index_key key = key_of(f->reader, number, &bytes);
    struct index_value value;
    assert_int_equal(index_reader_get(f->reader, &key, &value), INDEX_OK);
    assert_text_equal(index_value_text(&value),
                      value_of(f->model.values[number], (uint32_t[16]){0}));
}

/* Moves *position to the next one that the walk should give. False if there is none. */
static bool expect_next(const struct model *model, unsigned number, uint64_t after,
                        uint64_t through, bool backwards, uint64_t *position)
{
    while (*position += backwards ? UINT64_MAX : 1, *position > after && *position <= through)
        if ((number == 0 || model->key_at[*position] == number) &&
            *position > model->gone_through[*position % LISTS])
            return true;
    return false;
}

static void check_walk(struct fixture *f, uint64_t *seed)
{
    unsigned number = random_below(seed, 2) * random_below(seed, 12);
    uint64_t after = random_below(seed, (uint32_t)f->model.last + 1);
    uint64_t through = after + random_below(seed, (uint32_t)(f->model.last - after) + 1);
    bool backwards = random_below(seed, 2);
    struct key_bytes bytes;
    struct index_key key = key_of(f->reader, number, &bytes);
    uint64_t positions[300], expected = backwards ? through + 1 : after;
    struct position_page page = {.positions = positions, .resume = backwards ? through : after};
    while (!page.done) {
        page.capacity = 1 + random_below(seed, COUNT_OF(positions));
        assert_int_equal(index_reader_walk(f->reader, &key, backwards ? after : page.resume,
                                           backwards ? page.resume : through, backwards, &page),
                         INDEX_OK);
        for (size_t i = 0; i < page.count; i++) {
            assert_true(expect_next(&f->model, number, after, through, backwards, &expected));
            assert_int_equal(positions[i], expected);
        }
    }
    assert_false(expect_next(&f->model, number, after, through, backwards, &expected));
}

/* Scans the hundred keys with one first digit, in steps. */
static void check_scan(struct fixture *f, uint64_t *seed)
{
    unsigned number = random_below(seed, KEYS / 100) * 100, end = number + 100;
    char prefix[] = {'k', '/', (char)('0' + number / 100)};
    struct key_bytes after_bytes, bytes;
    struct text after = TEXT("");
    struct buffer batch = {0};
    for (bool done = false; !done;) {
        assert_int_equal(index_reader_scan(f->reader, (struct text){prefix, 3}, after,
                                           1 + random_below(seed, 40), &batch, &done),
                         INDEX_OK);
        for (struct binary_reader items = {.rest = buffer_text(&batch)}; items.rest.length > 0;) {
            after = text_copy(after_bytes.bytes, binary_get_text(&items));
            struct text value = binary_get_text(&items);
            if (value.length == 0)
                continue;
            while (number < end && f->model.values[number] == 0)
                number++;
            assert_true(number < end);
            assert_text_equal(after, key_of(f->reader, number, &bytes).text);
            assert_text_equal(value, value_of(f->model.values[number++], (uint32_t[16]){0}));
        }
    }
    for (; number < end; number++)
        assert_int_equal(f->model.values[number], 0);
    buffer_free(&batch);
}

static void change(struct fixture *f, uint64_t *seed)
{
    uint64_t position = ++f->model.last;
    unsigned number = 1 + random_below(seed, random_below(seed, 2) ? 11 : KEYS - 1);
    f->model.key_at[position] = (uint16_t)number;
    post(f, 0, position);
    post(f, number, position);
    if (random_below(seed, 3) > 0)
        set(f, number, random_below(seed, 5) > 0 ? 1 + random_below(seed, 1000000) : 0);
    index_writer_make_room(f->writer);
}

static void the_index_matches_a_model(void **state)
{
    struct fixture *f = *state;
    uint64_t seed = first_seed();
    for (unsigned step = 0; step < 3 * POSITIONS && f->model.last < POSITIONS; step++) {
        change(f, &seed);
        check_value(f, random_below(&seed, KEYS));
        unsigned dice = random_below(&seed, 3000);
        if (dice < 100)
            check_walk(f, &seed);
        else if (dice < 140)
            check_scan(f, &seed);
        else if (dice < 400)
            run_background_work(f);
        else if (dice < 410)
            index_writer_request_save(f->writer);
        if (dice == 500 || dice == 501) {
            uint64_t last = f->model.last;
            if (dice == 501)
                assert_int_equal(index_writer_save_now(f->writer), 0);
            stop(f);
            assert_int_not_equal(start(f), EBADMSG);
            assert_true(dice == 500 || f->model.last == last);
        } else if (dice > 2990) {
            uint64_t *gone = &f->model.gone_through[random_below(&seed, LISTS - 1)];
            *gone += random_below(&seed, (uint32_t)(f->model.last - *gone)) / 4;
            publish_evictions(f);
        }
    }
    assert_true(f->merges > 10);
}

/* In the writer below, key n has the positions that are n modulo 8. */
static _Noreturn void read_for_ever(struct fixture *f, _Atomic uint64_t *rounds)
{
    struct index_reader *reader = new_reader(f);
    uint32_t newest[8] = {0};
    for (uint64_t seed = 2;; ++*rounds) {
        unsigned number = random_below(&seed, 8);
        struct key_bytes bytes;
        struct index_key key = key_of(reader, number, &bytes);
        struct index_value value;
        enum index_result result = index_reader_get(reader, &key, &value);
        uint32_t seen = 0;
        if (result == INDEX_RETRY)
            continue;
        memcpy(&seen, value.bytes, min_u64(value.length, sizeof seen));
        if (result != INDEX_OK || seen < newest[number] ||
            !text_equals(index_value_text(&value), value_of(seen, (uint32_t[16]){0})))
            _exit(1);
        newest[number] = seen;

        uint64_t positions[64];
        struct position_page page = {.positions = positions, .capacity = COUNT_OF(positions)};
        uint64_t count = random_below(&seed, seen / 8 + 1) >> random_below(&seed, 12);
        result = index_reader_walk(reader, &key, seen - 8 * count, seen, false, &page);
        if (result == INDEX_RETRY)
            continue;
        if (result != INDEX_OK || page.count != min_u64(count, page.capacity))
            _exit(2);
        for (size_t i = 0; i < page.count; i++)
            if (positions[i] != seen - 8 * (count - 1 - i))
                _exit(3);
    }
}

static void a_reader_that_is_stopped_anywhere_reads_only_true_data(void **state)
{
    struct fixture *f = *state;
    int fd = region_create("rounds", sizeof(uint64_t));
    _Atomic uint64_t *rounds = region_map(fd, sizeof *rounds, true);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        read_for_ever(f, rounds);
    }

    int status = 0;
    for (int stops = 0; stops < 100; stops++) {
        kill(child, stops % 2 ? SIGSTOP : SIGCONT);
        uint64_t rounds_before = *rounds;
        /* Enough changes for both memtables to be reused. */
        for (int i = 0; i < 3000; i++) {
            uint64_t position = ++f->model.last;
            post(f, position % 8, position);
            set(f, position % 8, (uint32_t)position);
            index_writer_make_room(f->writer);
            if (i % 100 == 0)
                run_background_work(f);
        }
        while (stops % 2 == 0 && *rounds == rounds_before && !waitpid(child, &status, WNOHANG))
            usleep(100);
        assert_int_equal(status, 0);
    }
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_true(f->merges > 10);
    region_unmap((void *)rounds, sizeof *rounds);
    close(fd);
}

/* Leaves one saved run, and returns a descriptor for writing to it. */
static int save_one_run(struct fixture *f)
{
    for (unsigned number = 0; number < 100; number++)
        set(f, number, 1 + number);
    assert_int_equal(index_writer_save_now(f->writer), 0);
    return openat(f->folder, run_file_name(1).text, O_WRONLY);
}

static void a_damaged_block_is_reported_by_readers_and_merges(void **state)
{
    struct fixture *f = *state;
    int fd = save_one_run(f);
    assert_int_equal(pwrite(fd, "!", 1, 40), 1);
    close(fd);
    stop(f);
    assert_int_equal(start(f), 0);

    struct key_bytes bytes;
    struct index_key key = key_of(f->reader, 0, &bytes);
    struct index_value value;
    assert_int_equal(index_reader_get(f->reader, &key, &value), INDEX_DAMAGED);
    assert_true(index_reader_take_damage(f->reader));
    check_value(f, 99);

    for (uint64_t seed = 3; f->damage_reports == 0 && f->model.last < POSITIONS;) {
        change(f, &seed);
        index_writer_catch_up(f->writer);
    }
    assert_int_not_equal(f->damage_reports, 0);
}

/* Scans all keys, and returns how many there are. */
static size_t count_keys(struct fixture *f, struct text after)
{
    struct buffer batch = {0};
    bool done;
    assert_int_equal(index_reader_scan(f->reader, TEXT("k/"), after, KEYS, &batch, &done),
                     INDEX_OK);
    assert_true(done);
    size_t texts = 0;
    for (struct binary_reader items = {.rest = buffer_text(&batch)}; items.rest.length > 0; texts++)
        binary_get_text(&items);
    buffer_free(&batch);
    return texts / 2;
}

static void a_repeated_scan_reads_no_run(void **state)
{
    struct fixture *f = *state;
    /* The run is larger than the reader's cache of blocks. */
    for (unsigned number = 0; number < KEYS; number++)
        set(f, number, 1 + number);
    int fd = save_one_run(f);
    stop(f);
    assert_int_equal(start(f), 0);
    assert_int_equal(count_keys(f, TEXT("")), KEYS);
    assert_int_equal(ftruncate(fd, 0), 0);
    close(fd);

    set(f, 5, 0);
    set(f, 305, 77);
    assert_int_equal(count_keys(f, TEXT("")), KEYS);
    assert_int_equal(count_keys(f, TEXT("k/450")), KEYS - 450);
    for (uint64_t seed = 4, i = 0; i < 20; i++)
        check_scan(f, &seed);
}

static void an_index_with_a_truncated_run_is_not_loaded(void **state)
{
    struct fixture *f = *state;
    int fd = save_one_run(f);
    assert_int_equal(ftruncate(fd, 100), 0);
    close(fd);
    stop(f);
    assert_int_equal(start(f), EBADMSG);
    assert_int_equal(faccessat(f->folder, run_file_name(1).text, F_OK, 0), -1);
}

#define index_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        index_test(the_index_matches_a_model),
        index_test(a_reader_that_is_stopped_anywhere_reads_only_true_data),
        index_test(a_damaged_block_is_reported_by_readers_and_merges),
        index_test(a_repeated_scan_reads_no_run),
        index_test(an_index_with_a_truncated_run_is_not_loaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
