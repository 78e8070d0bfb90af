/* Tests the kernel's reports about sockets, on real IPv4, IPv6 and Unix connections. */
#include "admin/audit/socket_cache.h"
#include "base/util/clock.h"
#include "tests/unit/support/unit.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEADLINE_MS 20000

struct connection {
    int server, client;
    struct socket_identity identity; /* of the server's end */
};

/* The server's address and the client's; NULL for a Unix socket. */
static const char *const kinds[][2] = {
    {"127.0.0.1", "127.0.0.1"}, {"::1", "::1"}, {"::ffff:127.0.0.1", "127.0.0.1"}, {NULL, NULL}};

static struct address address_of(const char *host, uint16_t port)
{
    struct ip ip;
    assert_true(ip_parse(text_from(host), &ip));
    struct address address = {.length = sizeof address.storage};
    if (strchr(host, ':')) {
        struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        memcpy(&v6.sin6_addr, ip.bytes, sizeof ip.bytes);
        memcpy(&address.storage, &v6, sizeof v6);
    } else {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, ip.bytes + 12, sizeof v4.sin_addr);
        memcpy(&address.storage, &v4, sizeof v4);
    }
    return address;
}

static void read_name(int fd, bool is_peer, struct ip *ip, uint16_t *port)
{
    struct address address = {.length = sizeof address.storage};
    struct sockaddr *raw = (struct sockaddr *)&address.storage;
    assert_int_equal(
        is_peer ? getpeername(fd, raw, &address.length) : getsockname(fd, raw, &address.length), 0);
    assert_true(address_to_ip(&address, ip, port));
}

/* False if this machine lacks the address family. */
static bool connect_tcp(const char *const hosts[2], const char *device, struct connection *out)
{
    struct socket_identity *identity = &out->identity;
    struct address address = address_of(hosts[0], 0);
    identity->family = (uint8_t)address.storage.ss_family;
    int listener = socket(identity->family, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address.storage, address.length) != 0) {
        close(listener);
        return false;
    }
    assert_int_equal(
        setsockopt(listener, SOL_SOCKET, SO_BINDTODEVICE, device, (socklen_t)strlen(device)), 0);
    assert_int_equal(listen(listener, 1), 0);
    read_name(listener, false, &identity->local_ip, &identity->local_port);
    address = address_of(hosts[1], identity->local_port);
    out->client = socket(address.storage.ss_family, SOCK_STREAM, 0);
    assert_int_equal(connect(out->client, (struct sockaddr *)&address.storage, address.length), 0);
    out->server = accept(listener, NULL, NULL);
    read_name(out->server, true, &identity->peer_ip, &identity->peer_port);
    close(listener);
    return true;
}

static bool connect_kind(const char *const hosts[2], const char *device, struct connection *out)
{
    if (!hosts[0]) {
        int ends[2];
        struct stat status;
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        assert_int_equal(fstat(ends[0], &status), 0);
        *out = (struct connection){
            ends[0], ends[1], {.family = AF_UNIX, .inode = (uint32_t)status.st_ino}};
    } else if (!connect_tcp(hosts, device, out)) {
        return false;
    }
    socklen_t size = sizeof out->identity.cookie;
    assert_int_equal(getsockopt(out->server, SOL_SOCKET, SO_COOKIE, &out->identity.cookie, &size),
                     0);
    return true;
}

static void await(struct sock_diag *diag, const struct connection *connection, unsigned condition)
{
    uint64_t deadline_ms = clock_monotonic_ms() + DEADLINE_MS;
    while (sock_diag_look_up(diag, &connection->identity, true).condition != condition) {
        assert_true(clock_monotonic_ms() < deadline_ms);
        poll(NULL, 0, 2);
    }
}

static void a_socket_is_gone_once_either_end_has_closed(void **state)
{
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        struct connection connection = {0};
        if (!connect_kind(kinds[i / 2], "", &connection))
            continue;
        assert_int_equal(sock_diag_look_up(*state, &connection.identity, false).condition,
                         SOCKET_HEALTHY);
        close(i % 2 ? connection.server : connection.client);
        await(*state, &connection, SOCKET_GONE);
        close(i % 2 ? connection.client : connection.server);
    }
}

static void another_socket_at_the_same_address_is_not_mistaken_for_it(void **state)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct connection connection = {0};
        if (!connect_kind(kinds[i], "", &connection))
            continue;
        connection.identity.cookie++;
        assert_int_equal(sock_diag_look_up(*state, &connection.identity, true).condition,
                         SOCKET_GONE);
        close(connection.client);
        close(connection.server);
    }
}

static void a_socket_bound_to_a_device_is_found_by_a_thorough_lookup(void **state)
{
    struct connection connection = {0};
    assert_true(connect_kind(kinds[0], "lo", &connection));
    assert_int_equal(sock_diag_look_up(*state, &connection.identity, true).condition,
                     SOCKET_HEALTHY);
    assert_int_equal(sock_diag_look_up(*state, &connection.identity, false).condition,
                     SOCKET_HEALTHY);
    close(connection.client);
    close(connection.server);
}

static void a_peer_that_does_not_read_shows_a_closed_window(void **state)
{
    static const char bytes[65536];
    struct connection connection = {0};
    assert_true(connect_kind(kinds[0], "", &connection));
    while (send(connection.server, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        continue;
    await(*state, &connection, SOCKET_WINDOW_CLOSED);
    close(connection.client);
    close(connection.server);
}

static void a_peer_that_has_vanished_shows_as_unanswered(void **state)
{
    struct connection connection = {0};
    assert_true(connect_kind(kinds[0], "", &connection));
    /* With this minimum TTL, the client drops every packet that it is sent. Unlike a socket filter,
     * this needs no privilege. */
    int ttl = 255;
    assert_int_equal(setsockopt(connection.client, IPPROTO_IP, IP_MINTTL, &ttl, sizeof ttl), 0);
    assert_int_equal(send(connection.server, ":\n", 2, 0), 2);
    await(*state, &connection, SOCKET_UNANSWERED);
    close(connection.client);
    close(connection.server);
}

struct search {
    uint64_t cookie;
    bool is_found;
};

static void on_healthy(void *context, uint64_t cookie)
{
    struct search *search = context;
    search->is_found |= cookie == search->cookie;
}

static bool dump_lists(struct sock_diag *diag, const struct socket_identity *identity)
{
    struct search search = {identity->cookie, false};
    assert_true(sock_diag_begin_dump(diag, identity->family, identity->local_port));
    while (sock_diag_read_dump(diag, on_healthy, &search))
        continue;
    return search.is_found;
}

static void a_dump_lists_a_socket_only_while_it_is_healthy(void **state)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct connection connection = {0};
        if (!connect_kind(kinds[i], "", &connection))
            continue;
        assert_true(dump_lists(*state, &connection.identity));
        close(connection.client);
        await(*state, &connection, SOCKET_GONE);
        assert_false(dump_lists(*state, &connection.identity));
        close(connection.server);
    }
}

static int set_up(void **state)
{
    *state = sock_diag_new();
    return *state && sock_diag_supports(*state, AF_INET) && sock_diag_supports(*state, AF_UNIX)
               ? 0
               : -1;
}

static int tear_down(void **state)
{
    sock_diag_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_socket_is_gone_once_either_end_has_closed),
        cmocka_unit_test(another_socket_at_the_same_address_is_not_mistaken_for_it),
        cmocka_unit_test(a_socket_bound_to_a_device_is_found_by_a_thorough_lookup),
        cmocka_unit_test(a_peer_that_does_not_read_shows_a_closed_window),
        cmocka_unit_test(a_peer_that_has_vanished_shows_as_unanswered),
        cmocka_unit_test(a_dump_lists_a_socket_only_while_it_is_healthy),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
