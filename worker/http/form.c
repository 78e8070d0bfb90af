/* Decodes application/x-www-form-urlencoded text. Text without escapes is not copied. */
#include "worker/http/form.h"

static bool has_escapes(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.bytes[i] == '%' || text.bytes[i] == '+')
            return true;
    return false;
}

/* Decodes *text into the buffer. Room for the whole form was reserved, so earlier results never
 * move. Returns false, and leaves *text unchanged, if an escape is invalid. */
static bool decode(struct buffer *decoded, struct text *text)
{
    /* The buffer was allocated only if the form has an escape somewhere. */
    if (!decoded->bytes || !has_escapes(*text))
        return true;
    char *out = decoded->bytes + decoded->length;
    size_t length = 0;
    for (size_t i = 0; i < text->length; i++) {
        char byte = text->bytes[i];
        if (byte == '+') {
            byte = ' ';
        } else if (byte == '%') {
            if (text->length - i < 3)
                return false;
            int high = hex_value(text->bytes[++i]);
            int low = hex_value(text->bytes[++i]);
            if (high < 0 || low < 0)
                return false;
            byte = (char)(high << 4 | low);
        }
        out[length++] = byte;
    }
    decoded->length += length;
    *text = (struct text){out, length};
    return true;
}

bool form_start(struct form *form, struct text encoded)
{
    *form = (struct form){.rest = encoded};
    return !has_escapes(encoded) || buffer_reserve(&form->decoded, encoded.length);
}

bool form_next(struct form *form, struct form_field *out)
{
    for (struct text pair; text_split(&form->rest, '&', &pair);) {
        if (!text_split(&pair, '=', &out->name) || !decode(&form->decoded, &out->name))
            continue;
        out->value = pair.bytes ? pair : TEXT("");
        out->bad_escape = !decode(&form->decoded, &out->value);
        return true;
    }
    return false;
}

void form_free(struct form *form)
{
    buffer_free(&form->decoded);
}
