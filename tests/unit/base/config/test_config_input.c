/* Tests the forms in which people write a configuration: comments, units, variables and overrides.
 * Each case gives two spellings, which must print as the same effective configuration. */
#include "tests/unit/support/unit.h"

#include "base/config/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SECRET "hunter2-hunter2-hunter2-hunter2-"
#define WITH_SECRET(secret) "{'auth':{'keys':[{'alg':'HS256','secret':'" secret "'}]}}"

/* The cases write ' for ", and end each override with |. */
static struct text translate(const char *source, char out[8192])
{
    size_t length = 0;
    for (const char *at = source; *at; at++)
        out[length++] = (char)(*at == '\'' ? '"' : *at == '|' ? '\0' : *at);
    return (struct text){out, length};
}

static struct config *load(const char *json, const char *overrides, struct error *error)
{
    char bytes[8192], path[64];
    int fd = memfd_create("broker.json", 0);
    struct text content = translate(json, bytes);
    assert_int_equal(write(fd, content.bytes, content.length), content.length);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct config *config =
        config_load_input(&(struct config_input){path, translate(overrides, bytes)}, error);
    close(fd);
    return config;
}

static struct config *accept_input(const char *json, const char *overrides)
{
    struct error error;
    struct config *config = load(json, overrides, &error);
    if (!config)
        fail_msg("%s %s: %s", json, overrides, error.message);
    return config;
}

static char *print(const char *json, const char *overrides)
{
    struct error error;
    struct config *config = accept_input(json, overrides);
    char *text = config_print(config, &error);
    assert_non_null(text);
    config_free(config);
    return text;
}

/* Also requires that the result differs from the defaults or not, so that a printer that ignores a
 * key cannot pass, and that it loads again. */
static void assert_same(const char *json, const char *overrides, const char *plain)
{
    char *typed = print(json, overrides), *expected = print(plain, "");
    char *again = print(typed, ""), *defaults = print("{}", "");
    assert_string_equal(typed, expected);
    assert_string_equal(typed, again);
    assert_int_equal(strcmp(typed, defaults) == 0, strcmp(plain, "{}") == 0);
    free(typed), free(expected), free(again), free(defaults);
}

static void assert_refused(const char *json, const char *overrides, const char *words)
{
    struct error error;
    if (load(json, overrides, &error))
        fail_msg("%s %s was accepted", json, overrides);
    if (!strstr(error.message, words) || strstr(error.message, "hunter2"))
        fail_msg("%s %s gave: %s", json, overrides, error.message);
}

static int set_variables(void **state)
{
    (void)state;
    return setenv("PORT", "9000", 1) || setenv("SECRET", SECRET "${PORT}", 1) ||
           setenv("EMPTY", "", 1) || setenv("LATIN", "\xe9", 1) || setenv("HOME", "/home/u", 1) ||
           setenv("NESTED", "${PORT}", 1) || unsetenv("UNSET");
}

static void a_typed_form_means_the_same_as_the_plain_one(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"// a\r\n{# 'b\n'retry'/* \xe9 */:'1s', // c\n}/**/", "{'retry':'1s'}"},
        {"{'auth':{'public':['a//b','#\\',]','/*',],},}",
         "{'auth':{'public':['a//b','#\\',]','/*']}}"},
        {"{'retry':'1h30m'}", "{'retry':'5400s'}"},
        {"{'retry':'1 min 5 sec 20MS'}", "{'retry':'65020ms'}"},
        {"{'history':{'max_bytes':'256MB'}}", "{'history':{'max_bytes':'256000000B'}}"},
        {"{'history':{'max_bytes':'1.5 gb'}}", "{'history':{'max_bytes':'1500000000B'}}"},
        {"{'history':{'max_bytes':'64Mi'}}", "{'history':{'max_bytes':'67108864B'}}"},
        {"{'workers':'99','limits':{'streams':'7'}}", "{'workers':99,'limits':{'streams':7}}"},
        {"{'listen':[{'address':':1','open_publish':'true'}]}",
         "{'listen':[{'address':'0.0.0.0:1','open_publish':true}]}"},
        {"{'log':{'level':'WARN','format':'JSON'}}", "{'log':{'level':'warning','format':'json'}}"},
        {"{'history':{'dir':'~/h'}}", "{'history':{'dir':'/home/u/h'}}"},
        {"{'listen':[{'address':'unix:~/s'}]}", "{'listen':[{'address':'unix:/home/u/s'}]}"},
        {"{'retry':null,'listen':null,'auth':null,'log':{'level':null}}", "{}"},
        {"{'admin':{'http':':${PORT}'}}", "{'admin':{'http':'0.0.0.0:9000'}}"},
        {"{'limits':{'streams':'${PORT}'}}", "{'limits':{'streams':9000}}"},
        {"{'auth':{'public':['$a${EMPTY}/${PORT}']}}", "{'auth':{'public':['$a/9000']}}"},
        {"{'auth':{'issuer':'${NESTED}'}}", "{'auth':{'issuer':'$${PORT}'}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_same(cases[i][0], "", cases[i][1]);
}

static void an_unclear_form_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'retry':'30m1h'}", "is not a duration"},
        {"{'retry':'1h30'}", "is not a duration"},
        {"{'retry':'1M'}", "is not a duration"},
        {"{'history':{'max_bytes':'1GB5MB'}}", "is not a size"},
        {"{'auth':{'public':[,]}}", "bad JSON"},
        {"{'workers':${PORT}}", "a variable needs double quotes"},
        {"{'listen':[{'address':null}]}", "listen[0].address: is missing"},
        {"{'auth':{'public':['a','${UNSET}']}}",
         "public[1]: the environment variable UNSET is not"},
        {"{'user':'${EMPTY}'}", "user: ${EMPTY} is empty"},
        {"{'user':'${LATIN}'}", "LATIN is not UTF-8"},
        {"{'user':'${PORT'}", "does not start ${NAME}"},
        {WITH_SECRET("${A_LONG_NAME_THAT_NOBODY_HAS_EXPORTED}"), "is not set"},
        {WITH_SECRET("${UNSET:-" SECRET "}"), "takes no default"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], "", cases[i][1]);
}

static void a_secret_is_expanded_only_as_a_whole_and_only_once(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {WITH_SECRET("${SECRET}"), SECRET "${PORT}"},
        {WITH_SECRET(SECRET "$${${PORT}"), SECRET "$${${PORT}"},
        {WITH_SECRET("$${" SECRET "}"), "${" SECRET "}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct config *config = accept_input(cases[i][0], "");
        struct config *workers = config_from_bundle(config->bundle, &error);
        assert_non_null(workers);
        assert_text_equal(config->auth.keys[0].secret, text_from(cases[i][1]));
        assert_text_equal(workers->auth.keys[0].secret, text_from(cases[i][1]));
        config_free(workers);
        config_free(config);
    }
}

static void an_override_means_the_same_as_the_value_in_the_file(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"{'retry':'1s'}", "retry=3s|retry='4s'|", "{'retry':'4s'}"},
        {"{'retry':'1s'}", "retry=null|", "{}"},
        {"{'auth':null}", "auth.issuer=12=3|", "{'auth':{'issuer':'12=3'}}"},
        {"{}", "auth.issuer=true|limits.streams=${PORT}|",
         "{'auth':{'issuer':'true'},'limits':{'streams':9000}}"},
        {"{}", "listen[0].address=[::1]:1|listen.1.address=:2|listen[1].open_publish=true|",
         "{'listen':[{'address':'[::1]:1'},{'address':':2','open_publish':true}]}"},
        {"{}", "listen=[{'address':':1'}]|listen[0]={'address':':2'}|",
         "{'listen':[{'address':':2'}]}"},
        {"{}", "auth.public=a/*, b|auth.public[2]=c|", "{'auth':{'public':['a/*','b','c']}}"},
        {"{}", "auth.public=|trusted_proxies=['unix']|",
         "{'auth':{'public':[]},'trusted_proxies':['unix']}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_same(cases[i][0], cases[i][1], cases[i][2]);
}

static void a_bad_override_is_blamed_on_the_command_line(void **state)
{
    (void)state;
    assert_refused("{}", "retry=soon|", "--set: retry: \"soon\" is not a duration");
    assert_refused("{}", "log.levle=info|", "--set: log.levle: unknown key; did you mean");
    assert_refused("{}", "listen.0.address=x|", "--set: listen[0].address: \"x\" has no port");
    assert_refused("{}", "listen.address=:1|", "name an entry, as in listen[0].address");
    assert_refused("{}", "listen[1].address=:1|", "the list's next entry is [0]");
    assert_refused("{}", "auth.keys=[{secret:hunter2}]|",
                   "--set: auth.keys: the value is not valid");
    assert_refused("{'retry':'1s'}", "retry.x=1|", "is not an object");
    assert_refused("{'retry':1}", "log.level=info|", "/proc/self/fd/");
}

static void printing_hides_every_secret(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {WITH_SECRET(SECRET), "\"secret\": \"${SSE_BROKER_AUTH_KEYS_0_SECRET}\""},
        {WITH_SECRET("${SECRET}"), "\"secret\": \"${SECRET}\""},
        {"{'redis':{'password':'hunter2:x'}}", "\"${SSE_BROKER_REDIS_PASSWORD}\""},
        {"{'redis':{'url':'redis://u:hunter2@x@h:1'}}",
         "\"redis://u:${SSE_BROKER_REDIS_URL_PASSWORD}@h:1\""},
        {"{'redis':{'url':'redis://hunter2@h'}}", "\"redis://${SSE_BROKER_REDIS_URL_PASSWORD}@h\""},
        {"{'redis':{'url':'redis://:${SECRET}@h'}}", "\"redis://:${SECRET}@h\""},
        {"{'redis':{'url':'unix:/s?password=hunter2'}}", "\"${SSE_BROKER_REDIS_URL}\""},
        {"{'auth':{'issuer':'https://h/?key=hunter2'}}", "\"${SSE_BROKER_AUTH_ISSUER}\""},
        {"{'redis':{'url':'redis://h:1'}}", "\"redis://h:1\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = print(cases[i][0], "");
        assert_null(strstr(text, "hunter2"));
        assert_non_null(strstr(text, cases[i][1]));
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_typed_form_means_the_same_as_the_plain_one),
        cmocka_unit_test(an_unclear_form_is_refused),
        cmocka_unit_test(a_secret_is_expanded_only_as_a_whole_and_only_once),
        cmocka_unit_test(an_override_means_the_same_as_the_value_in_the_file),
        cmocka_unit_test(a_bad_override_is_blamed_on_the_command_line),
        cmocka_unit_test(printing_hides_every_secret),
    };
    return cmocka_run_group_tests(tests, set_variables, NULL);
}
