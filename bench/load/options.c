#include "bench/load/options.h"

#include "bench/load/fail.h"

#include <inttypes.h>
#include <stdio.h>

static const struct number_option {
    const char *name;
    size_t offset;
    uint64_t initial, largest;
    const char *meaning;
} number_options[] = {
#define X(name, initial, largest, meaning) \
    {#name, offsetof(struct options, name), initial, largest, meaning},
    NUMBER_OPTIONS(X)
#undef X
};

static uint64_t *field(struct options *options, const struct number_option *option)
{
    return (uint64_t *)((char *)options + option->offset);
}

static void set_number(struct options *options, struct text key, struct text value)
{
    for (size_t i = 0; i < COUNT_OF(number_options); i++) {
        const struct number_option *option = &number_options[i];
        if (!text_equals(key, text_from(option->name)))
            continue;
        uint64_t *number = field(options, option);
        if (!text_to_u64(value, number) || *number > option->largest)
            fail("%s: write a number up to %" PRIu64, option->name, option->largest);
        return;
    }
    fail("%.*s: no such option; see --help", TEXT_FORMAT(key));
}

static void set_address(struct options *options, struct text value)
{
    const char *wrong = address_parse(value, &options->address);
    if (wrong)
        fail("address: %s", wrong);
    struct ip ip;
    uint16_t port;
    if (address_to_ip(&options->address, &ip, &port) && !(ip_is_v4(&ip) && ip_is_loopback(&ip)))
        fail("address: the load goes to IPv4 loopback or a Unix socket only");
}

static void set_text(char *field, size_t size, struct text key, struct text value)
{
    if (value.length >= size)
        fail("%.*s: too long", TEXT_FORMAT(key));
    snprintf(field, size, "%.*s", TEXT_FORMAT(value));
}

void options_parse(struct text words, struct options *out)
{
    *out = (struct options){0};
    for (size_t i = 0; i < COUNT_OF(number_options); i++)
        *field(out, &number_options[i]) = number_options[i].initial;

    struct text word;
    while (text_split(&words, ' ', &word)) {
        struct text key;
        if (word.length == 0 || !text_split(&word, '=', &key))
            continue;
        if (text_equals(key, TEXT("address")))
            set_address(out, word);
        else if (text_equals(key, TEXT("cursor")))
            set_text(out->cursor, sizeof out->cursor, key, word);
        else if (text_equals(key, TEXT("token")))
            set_text(out->token, sizeof out->token, key, word);
        else
            set_number(out, key, word);
    }
    if (!out->topics || !out->publishers || !out->window || !out->opening)
        fail("topics, publishers, window and opening start at 1");
}

void options_print_help(void)
{
    printf("  %-13s %s\n", "address", "127.0.0.1:PORT, or unix:PATH for an admin socket");
    printf("  %-13s %s\n", "cursor", "resume after this event id");
    printf("  %-13s %s\n", "token", "the token for publishing to the Mercure hub");
    for (size_t i = 0; i < COUNT_OF(number_options); i++)
        printf("  %-13s %s\n", number_options[i].name, number_options[i].meaning);
}
