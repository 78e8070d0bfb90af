/* Socket addresses and networks, as written in the configuration and shown to operators. */
#pragma once

#include "base/util/text.h"

#include <sys/socket.h>

/* An IPv6 address, or an IPv4 address in its IPv4-mapped form. */
struct ip {
    uint8_t bytes[16];
};

struct network {
    struct ip ip;
    uint8_t prefix_bits; /* counted in the 128-bit form, also for IPv4 */
};

struct address {
    struct sockaddr_storage storage; /* AF_INET, AF_INET6 or AF_UNIX; AF_UNSPEC for none */
    socklen_t length;
};

#define ADDRESS_TEXT_BYTES 120
#define IP_TEXT_BYTES 46

/* Parses an address such as "192.0.2.1" or "2001:db8::1". */
bool ip_parse(struct text text, struct ip *out);
/* Makes an address from its 4 or 16 bytes, in network order. */
struct ip ip_from_bytes(const void *bytes, size_t length);
bool ip_is_v4(const struct ip *ip);
bool ip_is_loopback(const struct ip *ip);
/* Writes an address and a port, such as "192.0.2.1:80" or "[2001:db8::1]:80". */
void ip_format(const struct ip *ip, uint16_t port, char out[ADDRESS_TEXT_BYTES]);
/* The address alone, without brackets. */
void ip_format_host(const struct ip *ip, char out[IP_TEXT_BYTES]);

/* Parses a network such as "10.0.0.0/8" or "2001:db8::/32", or a single address. */
bool network_parse(struct text text, struct network *out);
bool network_contains(const struct network *network, const struct ip *ip);

/* Parses "host:port", "[::1]:port" or "unix:PATH". The host must be an IP address or "localhost";
 * no name is looked up. Returns NULL, or what is wrong. */
const char *address_parse(struct text text, struct address *out);
/* Makes a Unix socket address. Returns false if the path is empty or too long. */
bool address_from_path(const char *path, struct address *out);
void address_format(const struct address *address, char out[ADDRESS_TEXT_BYTES]);
bool address_equals(const struct address *a, const struct address *b);
/* Extracts the IP address and the port. Returns false for a Unix socket address. */
bool address_to_ip(const struct address *address, struct ip *ip, uint16_t *port);
