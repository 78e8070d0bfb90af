/* Names the kinds of refusal, and fills in the strings of a refusal's record. */
#include "base/model/refusal.h"

#include <ctype.h>
#include <stdio.h>

#define HIDDEN "***"
/* Every JWT starts with `{"` and a letter in base64url. A much shorter word is not one. */
#define JWT_START "eyJ"
#define SHORTEST_JWT_BYTES 16

static const struct {
    const char *name;
    uint16_t status;
} codes[REFUSAL_CODE_COUNT] = {
#define X(symbol, name, status) {name, status},
    ERROR_CODES(X) REFUSALS_WITHOUT_ERROR(X)
#undef X
};

const char *refusal_code_name(unsigned code)
{
    return codes[code].name;
}

unsigned refusal_code_find(struct text name)
{
    for (unsigned code = 0; code < REFUSAL_CODE_COUNT; code++)
        if (text_equals(name, text_from(codes[code].name)))
            return code;
    return ERROR_NONE;
}

struct refusal_kind refusal_kind_of(unsigned code)
{
    return (struct refusal_kind){codes[code].status,
                                 (uint16_t)refusal_code_find(text_from(codes[code].name))};
}

void refusal_set_string(char *out, size_t size, struct text text)
{
    size_t length = min_u64(text.length, size - 1);
    while (length > 0 && length < text.length && (text.bytes[length] & 0xc0) == 0x80)
        length--;
    out[text_copy(out, (struct text){text.bytes, length}).length] = '\0';
}

void request_summary_add_topic(struct request_summary *request, struct text topic)
{
    size_t used = strlen(request->topics);
    /* Only the first topic is ever cut. A later one that does not fit is left out. */
    if (used > 0 && used + 1 + topic.length >= sizeof request->topics)
        return;
    if (used > 0)
        request->topics[used++] = '\n';
    refusal_set_string(request->topics + used, sizeof request->topics - used, topic);
    /* A refused topic may hold the separator. A byte that is not UTF-8 is shown as U+FFFD. */
    for (char *at = request->topics + used; (at = strchr(at, '\n'));)
        *at = '\xff';
}

void request_summary_format_peer(const struct request_summary *request,
                                 char out[ADDRESS_TEXT_BYTES])
{
    if (request->has_client && request->port == 0)
        ip_format_host(&request->client, out);
    else if (request->has_client)
        ip_format(&request->client, request->port, out);
    else
        (void)snprintf(out, ADDRESS_TEXT_BYTES, "unix");
}

static size_t token_length(const char *at)
{
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || (at[length] && strchr("-._~+/=%", at[length])))
        length++;
    return length;
}

static bool follows_token_name(const char *start, const char *at)
{
    static const char *const names[] = {"token=", "token%3D", "authorization=", "authorization%3D"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if ((size_t)(at - start) >= length && strncasecmp(at - length, names[i], length) == 0)
            return true;
    }
    return false;
}

void refusal_hide_tokens(char *string)
{
    for (char *at = string; *at; at++) {
        bool is_jwt = *at == JWT_START[0] && strncmp(at, JWT_START, strlen(JWT_START)) == 0;
        bool is_named = at > string && strchr("=Dd", at[-1]) && follows_token_name(string, at);
        size_t length = is_jwt || is_named ? token_length(at) : 0;
        if (length >= (is_named ? strlen(HIDDEN) : SHORTEST_JWT_BYTES)) {
            const char *rest = at + length;
            memmove(mempcpy(at, HIDDEN, strlen(HIDDEN)), rest, strlen(rest) + 1);
        }
    }
}
