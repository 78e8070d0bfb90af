/* Tests what the configuration takes from the disk and the machine: named files, paths and
 * cores. */
#include "tests/unit/support/unit.h"

#include "base/config/config.h"
#include "base/config/default_paths.h"
#include "base/os/cpu_count.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECRET "0123456789abcdef0123456789abcdef"
#define KEY_FILE "{\"auth\":{\"keys\":[{\"alg\":\"HS256\",\"secret_file\":\"secret\"}]}}"

/* Each test runs in a new folder, which holds the folder "etc". */
static int enter_folder(void **state)
{
    char folder[] = "/tmp/sse-config-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0 || mkdir("etc", 0700) != 0)
        return -1;
    *state = getcwd(NULL, 0);
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int leave_folder(void **state)
{
    int failed = chdir("/") || nftw(*state, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

static void save(const char *path, struct text content)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(content.bytes, 1, content.length, file), content.length);
    assert_int_equal(fclose(file), 0);
}

static struct config *load(struct text json)
{
    struct error error;
    save("etc/broker.json", json);
    struct config *config = config_load("./etc/broker.json", &error);
    if (!config)
        fail_msg("%s", error.message);
    return config;
}

static void assert_load_fails(const char *path, const char *words)
{
    struct error error;
    assert_null(config_load(path, &error));
    if (!strstr(error.message, words))
        fail_msg("%s", error.message);
}

static void relative_paths_start_at_the_files_folder(void **state)
{
    struct config *config = load(TEXT("{\"listen\":[{\"address\":\"unix:http.sock\"}],"
                                      "\"admin\":{\"socket\":\"/a//b\"},"
                                      "\"history\":{\"dir\":\"./var/history/\"}}"));
    char expected[PATH_MAX], address[ADDRESS_TEXT_BYTES];
    (void)snprintf(expected, sizeof expected, "%s/etc/var/history", (char *)*state);
    assert_string_equal(config->history.dir, expected);
    (void)snprintf(expected, sizeof expected, "unix:%s/etc/http.sock", (char *)*state);
    address_format(&config->listeners[0].address, address);
    assert_string_equal(address, expected);
    assert_string_equal(config->admin.socket, "/a/b");
    config_free(config);
}

static void a_secret_file_loses_its_bom_and_one_final_newline(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {SECRET, SECRET},
        {SECRET "\n", SECRET},
        {"\xef\xbb\xbf" SECRET "\r\n", SECRET},
        {" " SECRET " \n\n", " " SECRET " \n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save("etc/secret", text_from(cases[i][0]));
        struct config *config = load(TEXT(KEY_FILE));
        assert_text_equal(config->auth.keys[0].secret, text_from(cases[i][1]));
        config_free(config);
    }
}

static void a_file_that_cannot_be_used_is_named_with_the_cause(void **state)
{
    (void)state;
    assert_load_fails("nothing.json", "nothing.json: cannot read the file: No such file");
    assert_load_fails("etc", "Is a directory");
    save("etc/broker.json", TEXT(KEY_FILE));
    assert_load_fails("etc/broker.json", "auth.keys[0].secret_file: cannot read /");
    save("etc/secret", TEXT("\n"));
    assert_load_fails("etc/broker.json", "etc/secret is empty");
    save("etc/secret", TEXT("\xff\xfes\0e\0c\0r\0e\0t\0"));
    assert_load_fails("etc/broker.json", "etc/secret is saved as UTF-16");
    assert_int_equal(unlink("etc/secret") || mkfifo("etc/secret", 0600), 0);
    assert_load_fails("etc/broker.json", "etc/secret is empty");
}

static void a_bundle_holds_nothing_about_redis(void **state)
{
    (void)state;
    struct error error;
    save("etc/secret", TEXT(SECRET));
    save("etc/key", TEXT("hush"));
    struct config *config =
        load(TEXT("{\"auth\":{\"keys\":[{\"alg\":\"HS256\",\"secret_file\":\"secret\"}]},"
                  "\"redis\":{\"url\":\"rediss://:hush@localhost\",\"sentinel_password\":\"hush\","
                  "\"cert_file\":\"secret\",\"key_file\":\"key\"}}"));
    assert_text_equal(config->redis.key.content, TEXT("hush"));
    assert_null(memmem(config->bundle.bytes, config->bundle.length, "hush", 4));
    struct config *copy = config_from_bundle(config->bundle, &error);
    assert_non_null(copy);
    assert_text_equal(copy->auth.keys[0].secret, TEXT(SECRET));
    config_free(copy);
    config_free(config);
}

static void a_bundle_includes_the_files_and_is_refused_if_truncated(void **state)
{
    (void)state;
    struct error error;
    save("etc/secret", TEXT(SECRET));
    struct config *config = load(TEXT(KEY_FILE));
    assert_int_equal(unlink("etc/secret") || unlink("etc/broker.json"), 0);
    struct config *copy = config_from_bundle(config->bundle, &error);
    assert_non_null(copy);
    assert_text_equal(copy->auth.keys[0].secret, TEXT(SECRET));
    assert_text_equal(copy->bundle, config->bundle);
    assert_true(config_can_reload(config, copy, &error));
    for (size_t length = 0; length < config->bundle.length; length++)
        assert_null(config_from_bundle((struct text){config->bundle.bytes, length}, &error));
    config_free(copy);
    config_free(config);
}

static void a_reload_keeps_the_defaults_of_the_first_load(void **state)
{
    (void)state;
    struct error error;
    assert_int_equal(setenv("RUNTIME_DIRECTORY", "/one:/two", 1), 0);
    assert_int_equal(setenv("STATE_DIRECTORY", "/state", 1), 0);
    struct config *config = load(TEXT("{}"));
    assert_int_equal(unsetenv("RUNTIME_DIRECTORY") || unsetenv("STATE_DIRECTORY"), 0);
    save("etc/broker.json", TEXT("{\"retry\":\"1s\"}"));
    struct config *next = config_reload(config, &error);
    assert_non_null(next);
    assert_int_equal(next->retry_ms, 1000);
    assert_string_equal(next->admin.socket, "/one/admin.sock");
    assert_string_equal(next->history.dir, "/state/history");
    config_free(next);
    config_free(config);
}

static void an_ordinary_user_gets_paths_of_their_own(void **state)
{
    (void)state;
    uid_t original = geteuid();
    char paths[DEFAULT_ADMIN_SOCKETS_MAX][PATH_MAX], history[PATH_MAX];
    assert_int_equal(unsetenv("RUNTIME_DIRECTORY") || unsetenv("STATE_DIRECTORY") ||
                         setenv("XDG_RUNTIME_DIR", "/user", 1) ||
                         setenv("XDG_STATE_HOME", "relative", 1) || setenv("HOME", "/home/u", 1),
                     0);
    if (original == 0 && seteuid(65534) != 0)
        skip();
    size_t count = default_admin_sockets(paths);
    default_history_dir(history);
    assert_int_equal(seteuid(original), 0);
    assert_int_equal(count, 3);
    assert_string_equal(paths[0], "/user/sse-broker/admin.sock");
    assert_true(text_starts_with(text_from(paths[1]), TEXT("/tmp/sse-broker-")));
    assert_string_equal(paths[2], "/run/sse-broker/admin.sock");
    assert_string_equal(history, "/home/u/.local/state/sse-broker/history");
}

static void the_lowest_quota_of_a_control_group_and_its_ancestors_applies(void **state)
{
    assert_int_equal(mkdir("etc/inner", 0700), 0);
    save("etc/inner/cpu.max", TEXT("max 100000\n"));
    assert_int_equal(cpu_count_quota(*state, "/etc/inner"), UINT64_MAX);
    save("etc/cpu.max", TEXT("250000 100000\n"));
    assert_int_equal(cpu_count_quota(*state, "/etc/inner"), 3);
    save("cpu.cfs_period_us", TEXT("100000\n"));
    save("cpu.cfs_quota_us", TEXT("-1\n"));
    assert_int_equal(cpu_count_quota(*state, "/etc/inner"), 3);
    save("cpu.cfs_quota_us", TEXT("50000\n"));
    assert_int_equal(cpu_count_quota(*state, "/etc/inner"), 1);
}

static void auto_workers_follow_the_affinity_mask(void **state)
{
    (void)state;
    cpu_set_t original, one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_getaffinity(0, sizeof original, &original), 0);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    struct config *config = load(TEXT("{}"));
    assert_int_equal(sched_setaffinity(0, sizeof original, &original), 0);
    assert_int_equal(config->workers, 1);
    config_free(config);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(relative_paths_start_at_the_files_folder),
        IN_FOLDER(a_secret_file_loses_its_bom_and_one_final_newline),
        IN_FOLDER(a_file_that_cannot_be_used_is_named_with_the_cause),
        IN_FOLDER(a_bundle_holds_nothing_about_redis),
        IN_FOLDER(a_bundle_includes_the_files_and_is_refused_if_truncated),
        IN_FOLDER(a_reload_keeps_the_defaults_of_the_first_load),
        IN_FOLDER(an_ordinary_user_gets_paths_of_their_own),
        IN_FOLDER(the_lowest_quota_of_a_control_group_and_its_ancestors_applies),
        IN_FOLDER(auto_workers_follow_the_affinity_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
