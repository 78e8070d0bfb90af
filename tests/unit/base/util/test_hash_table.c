/* Tests the hash function against OpenSSL, and the hash table against a model. */
#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "tests/unit/support/unit.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

static void the_hash_agrees_with_openssls_siphash(void **unused)
{
    (void)unused;
    struct hash_key key = {{0x0706050403020100, 0x0f0e0d0c0b0a0908}};
    uint64_t key_bytes[2] = {htole64(key.words[0]), htole64(key.words[1])}, expected;
    OSSL_PARAM parameters[] = {OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &(size_t){8}),
                               OSSL_PARAM_uint(OSSL_MAC_PARAM_C_ROUNDS, &(unsigned){1}),
                               OSSL_PARAM_uint(OSSL_MAC_PARAM_D_ROUNDS, &(unsigned){3}),
                               OSSL_PARAM_END};
    const char *input = "twenty-five bytes \xff long.";
    for (size_t length = 0; length <= 25; length++) {
        assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, parameters, key_bytes,
                                  sizeof key_bytes, (const unsigned char *)input, length,
                                  (unsigned char *)&expected, sizeof expected, NULL));
        assert_int_equal(hash_text(&key, (struct text){input, length}), le64toh(expected));
    }
}

static void a_hash_table_grows_shrinks_and_keeps_equal_hashes(void **unused)
{
    (void)unused;
    static struct hash_node nodes[5000];
    struct hash_table table = {0};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        assert_true(hash_table_insert(&table, &nodes[i], i / 2));
    for (size_t i = 2; i < COUNT_OF(nodes); i++)
        hash_table_remove(&table, &nodes[i]);
    assert_true(table.bucket_count <= 64);
    assert_null(hash_table_first(&table, 1));
    struct hash_node *second = hash_table_next(hash_table_first(&table, 0));
    assert_non_null(second);
    assert_null(hash_table_next(second));
    hash_table_free(&table, NULL);
}

#define ITEMS 600
#define NO_BUCKET SIZE_MAX

/* The model of the table is the `present` flag of each item. */
struct item {
    struct hash_node node;
    uint64_t hash;
    uint32_t key;
    bool present;
    size_t bucket; /* where the last check found it */
};

struct model {
    struct hash_table table;
    struct item items[ITEMS];
    uint64_t seed;
};

static struct text key_of(const struct hash_node *node)
{
    const struct item *item = container_of(node, const struct item, node);
    return (struct text){(const char *)&item->key, sizeof item->key};
}

/* Checks that the table holds exactly the items that are present. Returns the number of buckets
 * from which a node has moved since the last check. */
static size_t check_against_model(struct model *model)
{
    size_t present = 0, linked = 0, moved_buckets = 0;
    for (struct item *item = model->items; item < model->items + ITEMS; item++) {
        struct hash_node *found =
            hash_table_find(&model->table, item->hash, key_of(&item->node), key_of);
        if (found != (item->present ? &item->node : NULL))
            fail_msg("item %u is %s", item->key, item->present ? "lost" : "still found");
        present += item->present;
        if (!item->present)
            item->bucket = NO_BUCKET;
    }

    bool moved_from[2 * ITEMS] = {false};
    assert_true(model->table.bucket_count <= COUNT_OF(moved_from));
    for (size_t i = 0; i < model->table.bucket_count; i++) {
        for (struct hash_node *node = model->table.buckets[i]; node; node = node->next) {
            struct item *item = container_of(node, struct item, node);
            if (item->bucket != NO_BUCKET && item->bucket != i && !moved_from[item->bucket]) {
                moved_from[item->bucket] = true;
                moved_buckets++;
            }
            item->bucket = i;
            linked++;
        }
    }
    assert_int_equal(linked, present);
    assert_int_equal(model->table.count, present);
    return moved_buckets;
}

/* Inserts or removes a random item, and checks that only a few buckets were rehashed. */
static void insert_or_remove(struct model *model, bool insert)
{
    struct item *item;
    do
        item = &model->items[random_below(&model->seed, ITEMS)];
    while (item->present == insert);

    size_t buckets_before = model->table.bucket_count;
    if (insert)
        assert_true(hash_table_insert(&model->table, &item->node, item->hash));
    else
        hash_table_remove(&model->table, &item->node);
    item->present = insert;
    assert_in_range(check_against_model(model), 0, insert ? 2 : 8);
    assert_true(model->table.bucket_count <= buckets_before + 2);
    assert_true(model->table.bucket_count + 8 >= buckets_before);
}

/* Makes random changes, three in four of them towards `count`, until the table has that size. */
static void resize_randomly(struct model *model, size_t count)
{
    const struct hash_table *table = &model->table;
    while (table->count != count) {
        bool insert = (table->count < count) == (random_below(&model->seed, 4) > 0);
        insert_or_remove(model, table->count == 0 || (insert && table->count < ITEMS));
        assert_in_range(table->bucket_count, table->count, max_u64(table->count * 4, 16));
    }
}

static void random_changes_agree_with_a_model_and_move_few_buckets(void **unused)
{
    (void)unused;
    static struct model model;
    model.seed = first_seed();
    for (uint32_t i = 0; i < ITEMS; i++) {
        /* Every fifth item has the same hash as the one before it. */
        uint64_t hash =
            i % 5 == 4 ? model.items[i - 1].hash : random_below(&model.seed, UINT32_MAX);
        model.items[i] = (struct item){.hash = hash, .key = i, .bucket = NO_BUCKET};
    }
    for (int round = 0; round < 4; round++) {
        resize_randomly(&model, ITEMS);
        resize_randomly(&model, ITEMS / 8);
        resize_randomly(&model, ITEMS / 2 + random_below(&model.seed, ITEMS / 2));
        resize_randomly(&model, 0);
        assert_true(model.table.capacity <= 64);
    }
    hash_table_free(&model.table, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hash_agrees_with_openssls_siphash),
        cmocka_unit_test(a_hash_table_grows_shrinks_and_keeps_equal_hashes),
        cmocka_unit_test(random_changes_agree_with_a_model_and_move_few_buckets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
