/* Tests the configuration parser: values, defaults and messages. Tests that need files are in
 * test_config_files.c. */
#include "tests/unit/support/unit.h"

#include "base/config/config.h"

#include <stdio.h>

#define SECRET "hunter2-hunter2-hunter2-hunter2-"

/* The test cases write ' in place of " to stay readable. This converts them back and parses. */
static struct config *parse(const char *source, struct error *error)
{
    char json[2048];
    size_t length = (size_t)snprintf(json, sizeof json, "%s", source);
    for (char *at = json; (at = strchr(at, '\''));)
        *at = '"';
    return config_from_json((struct text){json, length}, error);
}

static struct config *accept_json(const char *source)
{
    struct error error;
    struct config *config = parse(source, &error);
    if (!config)
        fail_msg("%s: %s", source, error.message);
    return config;
}

static void assert_refused(const char *source, const char *words)
{
    struct error error;
    if (parse(source, &error))
        fail_msg("%s was accepted", source);
    assert_int_equal(error.code, ERROR_BAD_CONFIG);
    if (!strstr(error.message, words) || strstr(error.message, "hunter2") ||
        !text_is_printable(text_from(error.message)))
        fail_msg("%s gave: %s", source, error.message);
}

static void an_empty_object_gives_the_documented_defaults(void **state)
{
    (void)state;
    struct config *config = accept_json("{}");
    char address[ADDRESS_TEXT_BYTES];
    address_format(&config->listeners[0].address, address);
    assert_string_equal(address, "127.0.0.1:8080");
    const uint64_t pairs[][2] = {
        {config->listener_count, 1},
        {config->liveness.heartbeat_ms, 15000},
        {config->liveness.peer_timeout_ms, 20000},
        {config->liveness.stuck_after_ms, 5000},
        {config->liveness.stall_timeout_ms, 60000},
        {config->liveness.worker_timeout_ms, 30000},
        {config->liveness.audit_interval_ms, 5000},
        {config->liveness.drain_timeout_ms, 5000},
        {config->retry_ms, 2000},
        {config->max_stream_age_ms, 0},
        {config->history.max_bytes, 256 << 20},
        {config->history.max_age_ms, 86400000},
        {config->history.sync_always, false},
        {config->limits.streams, 0},
        {config->limits.streams_per_connection, 256},
        {config->limits.selectors, 100},
        {config->limits.event_bytes, 1 << 20},
        {config->limits.header_bytes, 16 << 10},
        {config->limits.request_timeout_ms, 10000},
        {config->redis.max_events, 1000000},
        {config->redis.timeout_ms, 2000},
        {config->log.level, LEVEL_INFO},
        {config->admin.http.storage.ss_family, AF_UNSPEC},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_int_equal(pairs[i][0], pairs[i][1]);
    assert_string_equal(config->auth.cookie, "sse_token");
    assert_string_equal(config->redis.stream, "sse-broker");
    assert_null(config->redis.url);
    config_free(config);
}

static void everything_is_public_only_while_there_are_no_keys(void **state)
{
    (void)state;
    static const struct {
        const char *json;
        size_t count;
    } cases[] = {
        {"{}", 1},
        {"{'auth':{'keys':[]}}", 1},
        {"{'auth':{'public':[]}}", 0},
        {"{'auth':{'keys':[{'alg':'HS256','secret':'" SECRET "'}]}}", 0},
        {"{'auth':{'keys':[{'alg':'HS256','secret':'" SECRET "'}],'public':['*','a']}}", 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = accept_json(cases[i].json);
        assert_int_equal(config->auth.public_selectors.count, cases[i].count);
        if (cases[i].count > 0)
            assert_text_equal(config->auth.public_selectors.items[0], TEXT("*"));
        config_free(config);
    }
}

static void values_reach_their_fields_and_classes_inherit(void **state)
{
    (void)state;
    struct config *config = accept_json(
        "{'$schema':'x','workers':3.0,'max_stream_age':null,'log':{'level':'debug','format':'json'}"
        ","
        "'liveness':{'audit_interval':'1ms','heartbeat':'1.5h'},'limits':{'event_bytes':'16MiB'},"
        "'trusted_proxies':['unix','10.0.0.0/8','::1'],"
        "'history':{'classes':[{'topics':['a/*'],'max_age':'7d'},{'topics':['b'],"
        "'max_bytes':'8MiB'}],'max_bytes':'4MiB','max_age':'2s','sync':'always'}}");
    assert_int_equal(config->workers, 3);
    assert_int_equal(config->liveness.audit_interval_ms, 1);
    assert_int_equal(config->liveness.heartbeat_ms, 5400000);
    assert_int_equal(config->limits.event_bytes, CONFIG_MAX_EVENT_BYTES);
    assert_true(config->log.json && config->log.level == LEVEL_DEBUG);
    assert_true(config->history.sync_always && config->trust_unix_proxies);
    assert_int_equal(config->trusted_proxy_count, 2);
    assert_int_equal(config->history.classes[0].max_bytes, 4 << 20);
    assert_int_equal(config->history.classes[0].max_age_ms, 7 * 86400000);
    assert_int_equal(config->history.classes[1].max_bytes, 8 << 20);
    assert_int_equal(config->history.classes[1].max_age_ms, 2000);
    config_free(config);
}

static void origins_are_rewritten_as_browsers_send_them(void **state)
{
    (void)state;
    static const char *const expected[] = {"https://app.example",   "http://a",
                                           "http://a:443",          "http://[::1]:3000",
                                           "capacitor://localhost", "*"};
    struct config *config =
        accept_json("{'cors':{'origins':['HTTPS://App.Example:443/','http://a:80','http://a:0443',"
                    "'http://[::1]:3000/','capacitor://localhost','*']}}");
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_text_equal(config->cors_origins.items[i], text_from(expected[i]));
    config_free(config);
}

static void a_bad_value_is_refused_with_its_key_and_advice(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'liveness':{'heartbeat':15}}",
         "liveness.heartbeat: 15 has no unit; write \"15s\" or \"15ms\""},
        {"{'base_path':'sse'}", "base_path: \"sse\" must start with a slash"},
        {"{'base_path':'/a?b'}", "may hold only letters"},
        {"{'retry':'15'}", "retry: 15 has no unit"},
        {"{'retry':'2 weeks'}", "retry: \"2 weeks\" is not a duration"},
        {"{'retry':'0s'}", "retry: \"0s\" is out of range; it must be from \"1ms\""},
        {"{'retry':true}", "retry: must be a duration, not true"},
        {"{'history':{'max_bytes':'256M'}}", "history.max_bytes: \"256M\" is not a size"},
        {"{'history':{'max_bytes':'3MiB'}}", "from \"4MiB\""},
        {"{'history':{'sync':'never'}}", "is not one of \"periodic\", \"always\""},
        {"{'history':{'classes':[{'topics':[]}]}}", "history.classes[0].topics: is empty"},
        {"{'history':{'classes':[{'topics':['a','']}]}}", "classes[0].topics[1]: \"\" is empty"},
        {"{'workers':0}", "workers: 0 is out of range; write a whole number from 1 to 256"},
        {"{'workers':1.5}", "workers: 1.5 is out of range"},
        {"{'workers':99999999999999999999999}", "workers: 1e+23 is out of range"},
        {"{'workers':'two'}", "is not a whole number or \"auto\""},
        {"{'limits':{'streams':-1}}", "limits.streams: -1 is out of range"},
        {"{'limits':[]}", "limits: must be an object, not a list"},
        {"{'listen':[]}", "listen: is empty"},
        {"{'listen':['127.0.0.1:1']}", "listen[0]: must be an object"},
        {"{'listen':[{}]}", "listen[0].address: is missing"},
        {"{'listen':[{'address':'8080'}]}", "listen[0].address: \"8080\" has no port"},
        {"{'listen':[{'address':'http://127.0.0.1:1'}]}", "is a URL"},
        {"{'listen':[{'address':'unix:a','tls':{}}]}", "listen[0].tls.cert: is missing"},
        {"{'listen':[{'address':'unix:a','open_publish':'yes'}]}", "must be true or false"},
        {"{'listen':[{'address':'localhost:1'},{'address':'127.0.0.1:1'}]}", "is also listen[0]"},
        {"{'admin':{'http':'127.0.0.1:8080'}}", "admin.http: 127.0.0.1:8080 is also listen[0]"},
        {"{'admin':{'http':'unix:a'}}", "admin.http: \"unix:a\" is not host:port"},
        {"{'admin':{'socket':'a','publish_socket':'./a'}}", "is also admin.socket"},
        {"{'auth':{'cookie':'a b'}}", "auth.cookie: \"a b\" is not a cookie"},
        {"{'auth':{'issuer':'\\u001b[2J'}}", "auth.issuer: holds a control character"},
        {"{'auth':{'issuer':'us '}}", "auth.issuer: starts or ends with a space"},
        {"{'auth':{'audience':'us\\u00a0'}}", "auth.audience: starts or ends with a space"},
        {"{'auth':{'keys':[{'alg':'none'}]}}", "auth.keys[0].alg: \"none\" is not one of"},
        {"{'auth':{'keys':[{'alg':'HS256'}]}}", "auth.keys[0]: HS256 needs secret"},
        {"{'cors':{'origins':'*'}}", "cors.origins: must be a list of strings"},
        {"{'cors':{'origins':['a.example']}}", "cors.origins[0]: \"a.example\" has no scheme"},
        {"{'cors':{'origins':['https://a/b']}}", "has a path"},
        {"{'cors':{'origins':['https://*.a']}}", "has a wildcard for a whole top-level"},
        {"{'cors':{'origins':['https://a*.b.c']}}", "has a wildcard that is not"},
        {"{'cors':{'origins':['https://a:0']}}", "a port from 1"},
        {"{'trusted_proxies':['10.0.0.0/33']}", "trusted_proxies[0]: \"10.0.0.0/33\" is not"},
        {"{'redis':{'sentinels':['a:1']}}", "redis.sentinels: needs redis.url"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void an_unknown_key_gets_a_suggestion(void **state)
{
    (void)state;
    assert_refused("{'liveness':{'haertbeat':'1s'}}",
                   "liveness.haertbeat: unknown key; did you mean \"heartbeat\"?");
    assert_refused("{'Workers':1}", "did you mean \"workers\"?");
    assert_refused("{'history':{'maxBytes':1}}", "did you mean \"max_bytes\"?");
    assert_refused("{'heartbeat':'1s'}", "did you mean liveness.heartbeat?");
    assert_refused("{'open_publish':true}", "did you mean listen[].open_publish?");
    assert_refused("{'log.level':'info'}", "nest it, as in {\"log\": {\"level\": ...}}");
    assert_refused("{'log':{'level':'loud'}}", "warning");
    assert_refused("{'log':{'zzz':1}}", "log.zzz: unknown key; the keys here are level, format");
    assert_refused("{'\\u001b[2J':1}", "unknown key");
}

static void bad_json_is_refused_with_its_line(void **state)
{
    (void)state;
    assert_refused("{/*\r\n*/'workers':1,\r\n,}", "line 3, column 1: bad JSON");
    assert_refused("{\n/* two\n}", "line 2, column 1: bad JSON: a comment starts");
    assert_refused("{\n'workers':1\n'retry':'1s'}", "line 3, column 7: bad JSON: a comma");
    assert_refused("{\n\xe2\x80\x9cworkers\xe2\x80\x9d:1}", "typographic quote");
    assert_refused("{\n'user':'\xe9'}", "save the file as UTF-8");
    assert_refused("{'log':{\n", "the file ends early");
    assert_refused("{'workers':1,\n'workers':2}", "line 2: duplicate key");
    assert_refused("{'retry':NaN}", "text needs double quotes");
    assert_refused("[]", "must hold one JSON object");
    assert_refused(" \n", "the file is empty");

    struct error error;
    assert_null(config_from_json(TEXT("\xff\xfe{\0}\0"), &error));
    assert_non_null(strstr(error.message, "UTF-16"));
    config_free(accept_json("\xef\xbb\xbf{\r\n}\r\n"));
}

static void no_message_quotes_a_secret(void **state)
{
    (void)state;
    assert_refused("{'redis':{'password' 'hunter2'}}", "line 1");
    assert_refused("{'redis':{'password':hunter2}}", "line 1");
    assert_refused("{'redis':{'password':'hunter2\n'}}", "line 1");
    assert_refused("{'redis':{'password':['hunter2']}}", "redis.password: must be a string");
    assert_refused("{'redis':{'url':'http://hunter2'}}", "redis.url: must start with");
    assert_refused("{'redis':{'sentinels':['redis://:hunter2@a:1']}}", "is not host:port");
    assert_refused("{'redis':{'password':'hunter2','password_file':'a'}}", "keep one of the two");
    assert_refused("{'auth':{'keys':['hunter2']}}", "auth.keys[0]: must be an object");
    assert_refused("{'auth':{'keys':[{'alg':'HS512','secret':'" SECRET "'}]}}", "at least 64");
    assert_refused("{'auth':{'keys':[{'alg':'RS256','secret':'" SECRET "'}]}}", "public_key_file");
}

static void a_reload_may_change_all_but_what_needs_a_restart(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'listen':[{'address':'localhost:8080','open_publish':true}],'workers':1}", NULL},
        {"{'retry':'1s','history':{'max_bytes':'4MiB'},'log':{'level':'error'}}", NULL},
        {"{'listen':[{'address':'127.0.0.1:8081'}]}", "listen"},
        {"{'listen':[{'address':'127.0.0.1:8080'},{'address':'unix:a'}]}", "listen"},
        {"{'workers':2}", "workers"},
        {"{'user':'nobody'}", "user"},
        {"{'admin':{'socket':'a'}}", "admin.socket"},
        {"{'admin':{'publish_socket':'a'}}", "admin.publish_socket"},
        {"{'admin':{'http':'127.0.0.1:1'}}", "admin.http"},
        {"{'history':{'dir':'a'}}", "history.dir"},
        {"{'redis':{'url':'redis://a'}}", "redis.url"},
        {"{'redis':{'password':'hunter2'}}", "redis.password"},
        {"{'redis':{'timeout':'1s'}}", "redis.timeout"},
    };
    struct config *current = accept_json("{}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *next = accept_json(cases[i][0]);
        struct error error;
        assert_int_equal(config_can_reload(current, next, &error), !cases[i][1]);
        if (cases[i][1]) {
            assert_int_equal(error.code, ERROR_RESTART_REQUIRED);
            assert_true(text_starts_with(text_from(error.message), text_from(cases[i][1])));
        }
        config_free(next);
    }
    config_free(current);
}

static void the_largest_sizes_in_the_table_are_those_that_the_header_promises(void **state)
{
    (void)state;
    struct config *config = accept_json("{'limits':{'header_bytes':'1MiB'}}");
    assert_int_equal(config->limits.header_bytes, CONFIG_MAX_HEADER_BYTES);
    config_free(config);
    assert_refused("{'limits':{'header_bytes':'1048577B'}}", "out of range");
    assert_refused("{'limits':{'event_bytes':'16777217B'}}", "out of range");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_object_gives_the_documented_defaults),
        cmocka_unit_test(everything_is_public_only_while_there_are_no_keys),
        cmocka_unit_test(values_reach_their_fields_and_classes_inherit),
        cmocka_unit_test(origins_are_rewritten_as_browsers_send_them),
        cmocka_unit_test(a_bad_value_is_refused_with_its_key_and_advice),
        cmocka_unit_test(an_unknown_key_gets_a_suggestion),
        cmocka_unit_test(bad_json_is_refused_with_its_line),
        cmocka_unit_test(no_message_quotes_a_secret),
        cmocka_unit_test(a_reload_may_change_all_but_what_needs_a_restart),
        cmocka_unit_test(the_largest_sizes_in_the_table_are_those_that_the_header_promises),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
