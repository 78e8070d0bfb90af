/* Checks the syntax of selectors, templates, cookie names, paths, hosts, URLs and origins. */
#include "base/config/value_checks.h"

#include "base/model/claim_template.h"
#include "base/model/tenant.h"
#include "base/model/topic.h"
#include "base/os/address.h"
#include "base/os/url.h"

#include <ctype.h>
#include <stdio.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* NOLINTBEGIN(readability-non-const-parameter): all checks share one signature. */

const char *config_check_selector(char *value)
{
    return selector_error(text_from(value));
}

const char *config_check_tenant_pattern(char *value)
{
    return tenant_pattern_error(text_from(value));
}

const char *config_check_grant_template(char *value)
{
    return grant_template_error(text_from(value));
}

const char *config_check_subject_template(char *value)
{
    return subject_template_error(text_from(value));
}

const char *config_check_cookie(char *value)
{
    if (value[strspn(value, LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~")] != '\0')
        return "is not a cookie's name; use letters, digits, \"_\" and \"-\"";
    return NULL;
}

const char *config_check_socket_path(char *value)
{
    struct address address;
    if (!address_from_path(value, &address))
        return "is longer than the 107 bytes that a socket's path may have";
    return NULL;
}

const char *config_check_not_unix(char *value)
{
    return text_starts_with(text_from(value), TEXT("unix:")) ? "is not host:port" : NULL;
}

/* Returns what follows a host name or a bracketed IPv6 address, or NULL if there is neither. */
static char *skip_host(char *host)
{
    if (host[0] == '[') {
        char *end = strchr(host, ']');
        struct ip ip;
        return end && ip_parse((struct text){host + 1, (size_t)(end - host - 1)}, &ip) ? end + 1
                                                                                       : NULL;
    }
    size_t length = strspn(host, LETTERS_AND_DIGITS ".-_");
    return length > 0 ? host + length : NULL;
}

static bool parse_port(const char *suffix, uint64_t *port)
{
    return suffix[0] == ':' && text_to_u64(text_from(suffix + 1), port) && *port > 0 &&
           *port <= UINT16_MAX;
}

const char *config_check_host_port(char *value)
{
    const char *suffix = skip_host(value);
    uint64_t port;
    return suffix && parse_port(suffix, &port) ? NULL : "is not host:port";
}

const char *config_check_http_url(char *value)
{
    return url_error(value);
}

const char *config_check_secure_url(char *value)
{
    return url_secure_error(value);
}

const char *config_check_redis_url(char *value)
{
    static const char *const schemes[] = {"redis://", "rediss://", "unix:", "redis+unix:"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (text_starts_with(text_from(value), text_from(schemes[i])))
            return NULL;
    return "must start with redis://, rediss:// or unix:";
}

/* NOLINTEND(readability-non-const-parameter) */

const char *config_check_origin(char *value)
{
    if (strcmp(value, "*") == 0)
        return NULL;
    size_t scheme = strspn(value, LETTERS_AND_DIGITS "+-.");
    if (scheme == 0 || strncmp(value + scheme, "://", 3) != 0)
        return "has no scheme; write it like \"https://app.example.com\"";

    char *host = value + scheme + 3;
    char *path = host + strcspn(host, "/?#");
    if (path[0] != '\0' && strcmp(path, "/") != 0)
        return "has a path; an origin is only a scheme, a host and perhaps a port";
    *path = '\0';

    if (strncmp(host, "*.", 2) == 0 && host[2] != '[' && host[2] != '.')
        host += 2;
    if (strchr(host, '*'))
        return "has a wildcard that is not its whole first label; write \"https://*.example.com\"";
    if (host[-1] == '.' && !strchr(host, '.') && strncmp(host, "localhost", 9) != 0)
        return "has a wildcard for a whole top-level domain; write \"https://*.example.com\"";

    char *suffix = skip_host(host);
    uint64_t port = 0;
    if (!suffix || (suffix[0] != '\0' && !parse_port(suffix, &port)))
        return "needs a host, in ASCII as browsers send it, and perhaps a port from 1 to 65535";
    for (char *at = value; at < suffix; at++)
        *at = (char)tolower((unsigned char)*at);
    if ((port == 80 && strncmp(value, "http:", 5) == 0) ||
        (port == 443 && strncmp(value, "https:", 6) == 0))
        *suffix = '\0';
    else if (port != 0)
        (void)snprintf(suffix, strlen(suffix) + 1, ":%u", (unsigned)port);
    return NULL;
}

const char *config_check_base_path(char *value)
{
    size_t length = strlen(value);
    if (value[0] != '/')
        return "must start with a slash, as in \"/realtime\"";
    if (strspn(value, LETTERS_AND_DIGITS "/-._~") != length || strstr(value, "//"))
        return "may hold only letters, digits, \"-\", \".\", \"_\", \"~\" and single slashes";
    if (value[length - 1] == '/')
        value[length - 1] = '\0';
    return NULL;
}

const char *config_check_route_path(char *value)
{
    if (value[0] != '/' || value[1] == '\0')
        return "must be a path, as in \"/v1/stream\"";
    return config_check_base_path(value);
}
