/* Parses, formats and compares IP addresses, networks and socket addresses. */
#include "base/os/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

#define V4_OFFSET 12

static const struct ip v4_mapped = {{[10] = 0xff, [11] = 0xff}};

static bool copy_string(struct text text, char *out, size_t size)
{
    if (text.length == 0 || text.length >= size || memchr(text.bytes, '\0', text.length))
        return false;
    memcpy(out, text.bytes, text.length);
    out[text.length] = '\0';
    return true;
}

bool ip_parse(struct text text, struct ip *out)
{
    char string[INET6_ADDRSTRLEN];
    *out = v4_mapped;
    return copy_string(text, string, sizeof string) &&
           (inet_pton(AF_INET, string, out->bytes + V4_OFFSET) == 1 ||
            inet_pton(AF_INET6, string, out->bytes) == 1);
}

struct ip ip_from_bytes(const void *bytes, size_t length)
{
    struct ip ip = v4_mapped;
    memcpy(ip.bytes + sizeof ip.bytes - length, bytes, length);
    return ip;
}

bool ip_is_v4(const struct ip *ip)
{
    return memcmp(ip->bytes, v4_mapped.bytes, V4_OFFSET) == 0;
}

bool ip_is_loopback(const struct ip *ip)
{
    if (ip_is_v4(ip))
        return ip->bytes[V4_OFFSET] == 127;
    return memcmp(ip->bytes, &in6addr_loopback, sizeof ip->bytes) == 0;
}

void ip_format_host(const struct ip *ip, char out[IP_TEXT_BYTES])
{
    bool v4 = ip_is_v4(ip);
    if (!inet_ntop(v4 ? AF_INET : AF_INET6, ip->bytes + (v4 ? V4_OFFSET : 0), out, IP_TEXT_BYTES))
        out[0] = '\0';
}

void ip_format(const struct ip *ip, uint16_t port, char out[ADDRESS_TEXT_BYTES])
{
    char host[INET6_ADDRSTRLEN];
    ip_format_host(ip, host);
    (void)snprintf(out, ADDRESS_TEXT_BYTES, ip_is_v4(ip) ? "%s:%u" : "[%s]:%u", host, port);
}

bool network_parse(struct text text, struct network *out)
{
    struct text host;
    if (!text_split(&text, '/', &host) || !ip_parse(host, &out->ip))
        return false;
    uint64_t width = memchr(host.bytes, ':', host.length) ? 128 : 32;
    uint64_t bits = width;
    if (text.bytes && (!text_to_u64(text, &bits) || bits > width))
        return false;
    out->prefix_bits = (uint8_t)(128 - width + bits);
    return true;
}

bool network_contains(const struct network *network, const struct ip *ip)
{
    size_t whole = network->prefix_bits / 8;
    unsigned rest = network->prefix_bits % 8;
    return memcmp(network->ip.bytes, ip->bytes, whole) == 0 &&
           (rest == 0 || (network->ip.bytes[whole] ^ ip->bytes[whole]) >> (8 - rest) == 0);
}

static void address_from_ip(const struct ip *ip, uint16_t port, struct address *out)
{
    *out = (struct address){0};
    if (ip_is_v4(ip)) {
        struct sockaddr_in in = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&in.sin_addr, ip->bytes + V4_OFFSET, sizeof in.sin_addr);
        memcpy(&out->storage, &in, out->length = sizeof in);
    } else {
        struct sockaddr_in6 in6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        memcpy(&in6.sin6_addr, ip->bytes, sizeof in6.sin6_addr);
        memcpy(&out->storage, &in6, out->length = sizeof in6);
    }
}

static bool address_from_path_text(struct text path, struct address *out)
{
    struct sockaddr_un un = {.sun_family = AF_UNIX};
    if (!copy_string(path, un.sun_path, sizeof un.sun_path))
        return false;
    *out = (struct address){.length = offsetof(struct sockaddr_un, sun_path) + path.length + 1};
    memcpy(&out->storage, &un, sizeof un);
    return true;
}

bool address_from_path(const char *path, struct address *out)
{
    return address_from_path_text(text_from(path), out);
}

const char *address_parse(struct text text, struct address *out)
{
    if (text_starts_with(text, TEXT("unix:")))
        return address_from_path_text(text_skip(text, 5), out)
                   ? NULL
                   : "needs a socket path of 1 to 107 bytes";

    const char *colon = text.length > 0 ? memrchr(text.bytes, ':', text.length) : NULL;
    if (!colon)
        return "has no port";
    struct text host = {text.bytes, (size_t)(colon - text.bytes)};
    uint64_t port;
    if (!text_to_u64(text_skip(text, host.length + 1), &port) || port == 0 || port > UINT16_MAX)
        return "needs a port from 1 to 65535";

    if (host.length >= 2 && host.bytes[0] == '[' && host.bytes[host.length - 1] == ']')
        host = (struct text){host.bytes + 1, host.length - 2};
    else if (memchr(host.bytes, ':', host.length))
        return "is not host:port; an IPv6 host needs brackets";
    struct ip ip;
    if (!ip_parse(text_equals_folded(host, TEXT("localhost")) ? TEXT("127.0.0.1") : host, &ip))
        return "needs an IP address or localhost as its host";
    address_from_ip(&ip, (uint16_t)port, out);
    return NULL;
}

bool address_to_ip(const struct address *address, struct ip *ip, uint16_t *port)
{
    if (address->storage.ss_family == AF_INET) {
        struct sockaddr_in in;
        memcpy(&in, &address->storage, sizeof in);
        *ip = v4_mapped;
        memcpy(ip->bytes + V4_OFFSET, &in.sin_addr, sizeof in.sin_addr);
        *port = ntohs(in.sin_port);
        return true;
    }
    if (address->storage.ss_family == AF_INET6) {
        struct sockaddr_in6 in6;
        memcpy(&in6, &address->storage, sizeof in6);
        memcpy(ip->bytes, &in6.sin6_addr, sizeof ip->bytes);
        *port = ntohs(in6.sin6_port);
        return true;
    }
    return false;
}

void address_format(const struct address *address, char out[ADDRESS_TEXT_BYTES])
{
    struct ip ip;
    uint16_t port;
    if (address_to_ip(address, &ip, &port)) {
        ip_format(&ip, port, out);
    } else if (address->storage.ss_family == AF_UNIX) {
        struct sockaddr_un un = {0};
        memcpy(&un, &address->storage, min_u64(address->length, sizeof un));
        (void)snprintf(out, ADDRESS_TEXT_BYTES, "unix:%.*s", (int)sizeof un.sun_path, un.sun_path);
    } else {
        out[0] = '\0';
    }
}

bool address_equals(const struct address *a, const struct address *b)
{
    char a_text[ADDRESS_TEXT_BYTES], b_text[ADDRESS_TEXT_BYTES];
    address_format(a, a_text);
    address_format(b, b_text);
    return strcmp(a_text, b_text) == 0;
}
