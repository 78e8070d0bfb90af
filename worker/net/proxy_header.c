/* Version 1 is one line:
 *
 *   PROXY TCP4 192.0.2.1 198.51.100.1 4711 443\r\n
 *
 * Version 2 is binary, in network order. Its length counts the addresses and the extensions. The
 * extensions are skipped.
 *
 *   | signature: 12 | version, command: 1 | family, transport: 1 | length: 2 |
 *   | source address | destination address | source port: 2 | destination port: 2 | extensions | */
#include "worker/net/proxy_header.h"

#define V1_SIGNATURE TEXT("PROXY ")
#define V2_SIGNATURE TEXT("\r\n\r\n\0\r\nQUIT\n")
#define V2_COMMAND_AT 12
#define V2_FAMILY_AT 13
#define V2_LENGTH_AT 14
#define V2_FIXED_BYTES 16

enum {
    V2_LOCAL = 0x20,
    V2_PROXY = 0x21
};
enum {
    V2_UNSPECIFIED = 0x00,
    V2_TCP4 = 0x11,
    V2_TCP6 = 0x21,
    V2_UNIX_STREAM = 0x31
};

static bool take_ip(struct text *fields, bool is_v6, struct ip *out)
{
    struct text field;
    return text_split(fields, ' ', &field) && ip_parse(field, out) &&
           (memchr(field.bytes, ':', field.length) != NULL) == is_v6;
}

static bool take_port(struct text *fields, uint16_t *out)
{
    struct text field;
    uint64_t port;
    if (!text_split(fields, ' ', &field) || !text_to_u64(field, &port) || port > UINT16_MAX)
        return false;
    *out = (uint16_t)port;
    return true;
}

/* `fields` is the line without its signature and its CRLF. */
static bool parse_v1_fields(struct text fields, struct proxied_client *client)
{
    struct text protocol, extra;
    struct proxied_client server;
    if (!text_split(&fields, ' ', &protocol))
        return false;
    if (text_equals(protocol, TEXT("UNKNOWN")))
        return true;
    bool is_v6 = text_equals(protocol, TEXT("TCP6"));
    client->is_known = (is_v6 || text_equals(protocol, TEXT("TCP4"))) &&
                       take_ip(&fields, is_v6, &client->ip) &&
                       take_ip(&fields, is_v6, &server.ip) && take_port(&fields, &client->port) &&
                       take_port(&fields, &server.port) && !text_split(&fields, ' ', &extra);
    return client->is_known;
}

static void check_v1(struct proxy_header *header)
{
    const char *end = header->kept + header->length;
    if (end[-1] != '\n') {
        if (header->length == sizeof header->kept)
            header->problem = "its version 1 line is too long";
        return;
    }
    header->is_complete = end[-2] == '\r' &&
                          parse_v1_fields(text_skip((struct text){header->kept, header->length - 2},
                                                    V1_SIGNATURE.length),
                                          &header->client);
    if (!header->is_complete)
        header->problem = "its version 1 line is malformed";
}

static uint16_t u16_at(const struct proxy_header *header, size_t offset)
{
    return (uint16_t)((uint8_t)header->kept[offset] << 8 | (uint8_t)header->kept[offset + 1]);
}

/* Returns NULL, or the problem. */
static const char *parse_v2_addresses(struct proxy_header *header)
{
    uint8_t family = (uint8_t)header->kept[V2_FAMILY_AT];
    if (family == V2_UNSPECIFIED || family == V2_UNIX_STREAM)
        return NULL;
    if (family != V2_TCP4 && family != V2_TCP6)
        return "its version 2 header is not for TCP";
    struct proxied_client *client = &header->client;
    size_t ip_bytes = family == V2_TCP4 ? 4 : sizeof client->ip;
    if (header->length < V2_FIXED_BYTES + 2 * (ip_bytes + sizeof client->port))
        return "its version 2 header is too short for its addresses";
    client->is_known = true;
    client->ip = ip_from_bytes(header->kept + V2_FIXED_BYTES, ip_bytes);
    client->port = u16_at(header, V2_FIXED_BYTES + 2 * ip_bytes);
    return NULL;
}

static void check_v2(struct proxy_header *header)
{
    if (header->length < V2_FIXED_BYTES)
        return;
    uint8_t command = (uint8_t)header->kept[V2_COMMAND_AT];
    if (command != V2_LOCAL && command != V2_PROXY) {
        header->problem = "its binary header has an unknown version or command";
    } else if (header->length - V2_FIXED_BYTES == u16_at(header, V2_LENGTH_AT)) {
        header->problem = command == V2_PROXY ? parse_v2_addresses(header) : NULL;
        header->is_complete = !header->problem;
    }
}

static void take_byte(struct proxy_header *header, char byte)
{
    if (header->length < sizeof header->kept)
        header->kept[header->length] = byte;
    size_t offset = header->length++;
    bool is_v1 = header->kept[0] == 'P';
    struct text signature = is_v1 ? V1_SIGNATURE : V2_SIGNATURE;
    if (offset >= signature.length)
        (is_v1 ? check_v1 : check_v2)(header);
    else if (byte != signature.bytes[offset])
        header->problem = "it sent no PROXY header";
}

size_t proxy_header_feed(struct proxy_header *header, struct text bytes)
{
    size_t taken = 0;
    while (taken < bytes.length && !header->is_complete && !header->problem)
        take_byte(header, bytes.bytes[taken++]);
    return taken;
}
