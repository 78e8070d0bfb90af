/* A URL is first cut into its components, which are then encoded one by one. */
#include "base/pattern/canonical_url.h"

const struct special_scheme special_schemes[] = {
    {"http", "80"}, {"https", "443"}, {"ws", "80"}, {"wss", "443"},
    {"ftp", "21"},  {"file", ""},     {0},
};

/* The printable ASCII characters that each component encodes. */
static const char *const encoded_in[URL_COMPONENTS] = {
    [URL_USERNAME] = " \"#<>?^`{}/:;=@[\\]|",
    [URL_PASSWORD] = " \"#<>?^`{}/:;=@[\\]|",
    [URL_PATHNAME] = " \"#<>?^`{}",
    [URL_SEARCH] = " \"#<>",
    [URL_HASH] = " \"<>`",
};

const struct special_scheme *special_scheme_find(struct text scheme)
{
    for (const struct special_scheme *special = special_schemes; special->name; special++)
        if (text_equals_folded(scheme, text_from(special->name)))
            return special;
    return NULL;
}

static bool is_one_of(char byte, const char *bytes)
{
    return byte != 0 && strchr(bytes, byte);
}

static void append_byte(struct buffer *out, char byte, bool encodes)
{
    static const char digits[] = "0123456789ABCDEF";
    if (encodes)
        buffer_append(out, (char[]){'%', digits[(uint8_t)byte >> 4], digits[byte & 15]}, 3);
    else
        buffer_append(out, &byte, 1);
}

static void append_encoded(struct buffer *out, struct text text, const char *encoded)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.bytes[i];
        append_byte(out, byte,
                    !character_is_alphanumeric(byte) &&
                        ((uint8_t)byte < ' ' || (uint8_t)byte > '~' || is_one_of(byte, encoded)));
    }
}

void percent_encode(struct buffer *out, struct text text)
{
    append_encoded(out, text, " !\"#$%&'()*+,/:;<=>?@[\\]^`{|}");
}

void percent_decode(struct buffer *out, struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.bytes[i];
        int high = byte == '%' && text.length - i >= 3 ? hex_value(text.bytes[i + 1]) : -1;
        int low = high >= 0 ? hex_value(text.bytes[i + 2]) : -1;
        if (low >= 0) {
            byte = (char)(high << 4 | low);
            i += 2;
        }
        append_byte(out, byte, false);
    }
}

static void lower_from(struct buffer *out, size_t start)
{
    for (size_t i = start; i < out->length; i++)
        if (character_is_letter(out->bytes[i]))
            out->bytes[i] |= 0x20;
}

static bool is_scheme_character(char byte)
{
    return character_is_alphanumeric(byte) || is_one_of(byte, "+-.");
}

static bool append_host(struct buffer *out, struct text host, bool is_special)
{
    size_t start = out->length;
    bool is_ipv6 = host.length > 0 && host.bytes[0] == '[';
    if (is_special && !is_ipv6)
        percent_decode(out, host);
    else
        append_encoded(out, host, "");
    if (is_special || is_ipv6)
        lower_from(out, start);
    for (size_t i = start; i < out->length; i++) {
        char byte = out->bytes[i];
        if (is_ipv6 ? hex_value(byte) < 0 && !is_one_of(byte, "[]:.")
                    : (uint8_t)byte <= ' ' || is_one_of(byte, "#/:<>?@[\\]^|\x7f") ||
                          (is_special && byte == '%'))
            return false;
    }
    return true;
}

bool canonical_url_append_part(struct buffer *out, enum url_component component, struct text text,
                               bool is_special)
{
    size_t start = out->length;
    uint64_t port = 0;
    switch (component) {
    case URL_PROTOCOL:
        buffer_append_text(out, text);
        lower_from(out, start);
        for (size_t i = 0; i < text.length; i++)
            if (!is_scheme_character(text.bytes[i]))
                return false;
        return true;
    case URL_HOSTNAME:
        return append_host(out, text, is_special);
    case URL_PORT:
        if (text.length > 0 && (!text_to_u64(text, &port) || port > UINT16_MAX))
            return false;
        if (text.length > 0)
            buffer_append_decimal(out, port);
        return true;
    case URL_PATHNAME:
        append_encoded(out, text, "");
        return true;
    case URL_SEARCH:
        append_encoded(out, text, is_special ? " \"#<>'" : encoded_in[component]);
        return true;
    default:
        append_encoded(out, text, encoded_in[component]);
        return true;
    }
}

/* Moves the text before the first of these bytes, or all of it, out of *rest. */
static struct text take_until(struct text *rest, const char *bytes)
{
    struct text taken = {rest->bytes, 0};
    while (taken.length < rest->length && !is_one_of(rest->bytes[taken.length], bytes))
        taken.length++;
    *rest = text_skip(*rest, taken.length);
    return taken;
}

static bool take_one_of(struct text *rest, const char *bytes)
{
    bool is_there = rest->length > 0 && is_one_of(rest->bytes[0], bytes);
    *rest = text_skip(*rest, is_there);
    return is_there;
}

static const char *slashes(bool is_special)
{
    return is_special ? "/\\" : "/";
}

/* 1 for ".", 2 for "..", each also with escapes, and 0 for any other segment. */
static size_t count_dots(struct text segment)
{
    size_t dots = 0;
    for (; segment.length > 0; dots++) {
        if (segment.length >= 3 && text_equals_folded((struct text){segment.bytes, 3}, TEXT("%2e")))
            segment = text_skip(segment, 3);
        else if (!take_one_of(&segment, "."))
            return 0;
    }
    return dots <= 2 ? dots : 0;
}

static void drop_last_segment(struct buffer *out, size_t start)
{
    while (out->length > start && out->bytes[--out->length] != '/')
        continue;
}

void canonical_url_append_segments(struct buffer *out, size_t start, struct text segments,
                                   bool is_special)
{
    for (bool has_more = true; has_more;) {
        struct text segment = take_until(&segments, slashes(is_special));
        has_more = take_one_of(&segments, slashes(is_special));
        size_t dots = count_dots(segment);
        if (dots == 2)
            drop_last_segment(out, start);
        if (dots == 0 || !has_more)
            buffer_append_text(out, TEXT("/"));
        if (dots == 0)
            append_encoded(out, segment, encoded_in[URL_PATHNAME]);
    }
}

void canonical_url_split(struct text canonical, struct text components[URL_COMPONENTS])
{
    for (size_t i = 0; i < URL_COMPONENTS; i++)
        if (!text_split(&canonical, '\n', &components[i]))
            components[i] = TEXT("");
}

/* A URL that has been cut up, but not yet encoded. */
struct parts {
    struct text of[URL_COMPONENTS];
    const struct special_scheme *special;
    struct text base_path; /* what a relative path continues; absent for any other path */
    bool has_opaque_path;
};

static bool cut_authority(struct text authority, struct parts *parts)
{
    const char *at = authority.length > 0 ? memrchr(authority.bytes, '@', authority.length) : NULL;
    if (at) {
        struct text user = {authority.bytes, (size_t)(at - authority.bytes)};
        authority = text_skip(authority, user.length + 1);
        text_split(&user, ':', &parts->of[URL_USERNAME]);
        parts->of[URL_PASSWORD] = user;
    }
    struct text rest = authority;
    if (text_starts_with(rest, TEXT("[")) && (take_until(&rest, "]"), !take_one_of(&rest, "]")))
        return false;
    take_until(&rest, ":");
    parts->of[URL_HOSTNAME] = (struct text){authority.bytes, authority.length - rest.length};
    bool has_port = take_one_of(&rest, ":");
    parts->of[URL_PORT] = rest;
    bool needs_host = at || has_port || (parts->special && *parts->special->port);
    return parts->of[URL_HOSTNAME].length > 0 || !needs_host;
}

/* Returns an absent text if the URL does not start with a scheme. */
static struct text take_scheme(struct text *url)
{
    size_t length = 0;
    while (length < url->length && is_scheme_character(url->bytes[length]))
        length++;
    if (length == url->length || url->bytes[length] != ':' || !character_is_letter(url->bytes[0]))
        return TEXT_ABSENT;
    struct text scheme = {url->bytes, length};
    *url = text_skip(*url, length + 1);
    return scheme;
}

static void inherit(struct parts *parts, struct text path, const struct text base[URL_COMPONENTS])
{
    for (size_t i = URL_USERNAME; i <= URL_PORT; i++)
        parts->of[i] = base[i];
    parts->of[URL_PATHNAME] = path.length > 0 ? path : base[URL_PATHNAME];
    if (path.length == 0 && !parts->of[URL_SEARCH].bytes)
        parts->of[URL_SEARCH] = base[URL_SEARCH];
    if (path.length > 0 && !is_one_of(path.bytes[0], slashes(true)))
        parts->base_path = base[URL_PATHNAME];
}

static bool cut(struct text url, struct text canonical_base, struct parts *parts)
{
    struct text base[URL_COMPONENTS], rest;
    canonical_url_split(canonical_base, base);
    text_split(&url, '#', &rest);
    parts->of[URL_HASH] = url;
    url = rest;
    text_split(&url, '?', &rest);
    parts->of[URL_SEARCH] = url;

    struct text scheme = take_scheme(&rest);
    if (!scheme.bytes && !canonical_base.bytes)
        return false;
    scheme = parts->of[URL_PROTOCOL] = scheme.bytes ? scheme : base[URL_PROTOCOL];
    parts->special = special_scheme_find(scheme);
    const char *slash = slashes(parts->special);
    bool has_two_slashes =
        rest.length >= 2 && is_one_of(rest.bytes[0], slash) && is_one_of(rest.bytes[1], slash);
    if (!has_two_slashes && text_equals_folded(scheme, base[URL_PROTOCOL])) {
        inherit(parts, rest, base);
        return true;
    }
    bool needs_host = parts->special && *parts->special->port;
    rest = text_skip(rest, has_two_slashes ? 2 : 0);
    while (needs_host && take_one_of(&rest, slash))
        continue;
    if ((has_two_slashes || needs_host) && !cut_authority(take_until(&rest, slash), parts))
        return false;
    parts->of[URL_PATHNAME] = rest;
    parts->has_opaque_path = !parts->special && !text_starts_with(rest, TEXT("/"));
    return true;
}

static void append_path(struct buffer *out, const struct parts *parts)
{
    struct text path = parts->of[URL_PATHNAME];
    size_t start = out->length;
    if (parts->has_opaque_path) {
        append_encoded(out, path, "");
        return;
    }
    buffer_append_text(out, parts->base_path);
    drop_last_segment(out, start);
    take_one_of(&path, slashes(parts->special));
    canonical_url_append_segments(out, start, path, parts->special);
}

bool canonical_url_append(struct buffer *out, struct text url, struct text base)
{
    struct parts parts = {0};
    if (!cut(url.bytes ? text_trim(url) : TEXT(""), base, &parts))
        return false;
    for (enum url_component i = 0; i < URL_COMPONENTS; i++) {
        buffer_append(out, "\n", i > 0);
        size_t start = out->length;
        if (i == URL_PATHNAME)
            append_path(out, &parts);
        else if (!canonical_url_append_part(out, i, parts.of[i], parts.special))
            return false;
        if (i == URL_PORT && parts.special &&
            text_equals(text_skip(buffer_text(out), start), text_from(parts.special->port)))
            out->length = start;
    }
    return !out->failed;
}
