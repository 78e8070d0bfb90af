/* Reads X-Forwarded-For. Each proxy appends the address that it saw, and the client may have
 * written anything before that. So the list is read from its end, up to the first address that is
 * not a trusted proxy. */
#include "worker/http/forwarded_for.h"

/* Some load balancers add the port: "192.0.2.1:4711", "[2001:db8::1]:4711". */
static bool parse_hop(struct text hop, struct ip *out)
{
    if (ip_parse(hop, out))
        return true;
    struct text host;
    if (hop.bytes[0] == '[') {
        hop = (struct text){hop.bytes + 1, hop.length - 1};
        return text_split(&hop, ']', &host) && hop.bytes && ip_parse(host, out);
    }
    uint64_t port;
    return text_split(&hop, ':', &host) && text_to_u64(hop, &port) && ip_parse(host, out);
}

static struct text take_last_hop(struct text *list)
{
    const char *comma = memrchr(list->bytes, ',', list->length);
    size_t start = comma ? (size_t)(comma - list->bytes) + 1 : 0;
    struct text hop = {list->bytes + start, list->length - start};
    list->length = comma ? start - 1 : 0;
    return text_trim(hop);
}

bool forwarded_for_find_client(const struct config *config, const struct ip *peer,
                               const struct repeated_header *forwarded_for, struct ip *client)
{
    if (forwarded_for->count == 0 || !config_trusts_proxy(config, peer))
        return false;
    bool found = false;
    for (size_t i = forwarded_for->count; i-- > 0;) {
        struct text list = forwarded_for->values[i];
        while (list.length > 0) {
            struct text hop = take_last_hop(&list);
            if (hop.length == 0)
                continue;
            struct ip ip;
            if (!parse_hop(hop, &ip))
                return found;
            *client = ip;
            found = true;
            if (!config_trusts_proxy(config, &ip))
                return true;
        }
    }
    return found;
}
