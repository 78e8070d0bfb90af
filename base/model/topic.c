/* Validates topics and selectors, and matches one against the other. */
#include "base/model/topic.h"

bool selector_is_wildcard(struct text selector)
{
    size_t length = selector.length;
    return length > 0 && selector.bytes[length - 1] == '*' &&
           (length == 1 || selector.bytes[length - 2] == '/');
}

static const char *content_error(struct text text)
{
    if (text.length == 0)
        return "is empty";
    if (text_is_printable(text))
        return NULL;
    return text_is_utf8(text) ? "holds a control character" : "is not UTF-8";
}

const char *selector_error(struct text selector)
{
    if (selector.length - selector_is_wildcard(selector) > NATIVE_TOPIC_MAX_BYTES)
        return "is longer than 1,024 bytes";
    return content_error(selector);
}

const char *stored_topic_error(struct text topic)
{
    if (selector_is_wildcard(topic))
        return "is a wildcard, which only subscribers can use";
    return topic.length > TOPIC_MAX_BYTES ? "is longer than 4,096 bytes" : content_error(topic);
}

const char *topic_error(struct text topic)
{
    return selector_is_wildcard(topic) ? stored_topic_error(topic) : selector_error(topic);
}

const char *selector_warning(struct text selector)
{
    size_t literal_bytes = selector.length - selector_is_wildcard(selector);
    if (literal_bytes == 0 || !memchr(selector.bytes, '*', literal_bytes))
        return NULL;
    return "has a \"*\" that is taken literally; the only wildcards are \"*\" alone and a final "
           "\"/*\"";
}

bool selector_covers(struct text selector, struct text other)
{
    if (!selector_is_wildcard(selector))
        return text_equals(selector, other);
    return text_starts_with(other, (struct text){selector.bytes, selector.length - 1});
}

bool any_selector_covers(struct text selectors, struct text other)
{
    for (struct text selector; text_split(&selectors, '\n', &selector);)
        if (selector_covers(selector, other))
            return true;
    return false;
}
