/* Accepts only plain forms of a host, so that libcurl cannot find another host in the same URL. */
#include "base/os/url.h"

#include "base/util/text.h"

#include <arpa/inet.h>
#include <stdio.h>

#define MAX_URL_BYTES 2048
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static bool is_https(const char *url)
{
    return text_starts_with(text_from(url), TEXT("https://"));
}

static const char *find_host(const char *url, struct text *host)
{
    if (!is_https(url) && !text_starts_with(text_from(url), TEXT("http://")))
        return "must start with https:// or http://";
    if (strlen(url) > MAX_URL_BYTES)
        return "is longer than 2,048 bytes";
    for (const unsigned char *at = (const unsigned char *)url; *at; at++)
        if (*at <= ' ' || *at > '~')
            return "holds a space or a character outside ASCII; percent-encode it";

    const char *start = strchr(url, '/') + 2;
    const char *end = start + strspn(start, HOST_CHARACTERS);
    if (*start == '[') {
        end = start + 1 + strspn(start + 1, "0123456789abcdefABCDEF:.");
        end = *end == ']' ? end + 1 : start;
    }
    *host = (struct text){start, (size_t)(end - start)};
    struct text port = {end, strcspn(end, "/?#")};
    uint64_t number;
    if (host->length == 0 ||
        (port.length > 0 && (*end != ':' || !text_to_u64(text_skip(port, 1), &number) ||
                             number == 0 || number > UINT16_MAX)))
        return "needs a host, and perhaps a port from 1 to 65535, with no user or password";
    return NULL;
}

const char *url_error(const char *url)
{
    struct text host;
    return find_host(url, &host);
}

const char *url_secure_error(const char *url)
{
    const char *problem = url_error(url);
    if (problem || is_https(url) || url_is_loopback(url))
        return problem;
    return "must start with https://, unless its host is localhost or a loopback address";
}

bool url_is_loopback(const char *url)
{
    struct text host;
    if (find_host(url, &host))
        return false;
    char name[INET_ADDRSTRLEN + 1];
    struct in_addr address;
    (void)snprintf(name, sizeof name, "%.*s", TEXT_FORMAT(host));
    return text_equals_folded(host, TEXT("localhost")) || text_equals(host, TEXT("[::1]")) ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}
