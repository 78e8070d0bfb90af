/* Finds a piece of text in the rows of a listing. */
#include "admin/streams/search.h"

#include "shm/streams/stream_id.h"

bool search_read(struct search *search, struct admin_request *request)
{
    struct text text = TEXT("");
    if (!admin_request_text(request, FIELD_SEARCH, &text))
        return false;
    /* A line feed would match across the selectors of a stream, which are joined by one. */
    if (text.length > SEARCH_MAX_BYTES || memchr(text.bytes, '\n', text.length))
        return error_set(request->error, ERROR_BAD_REQUEST,
                         "\"search\" must be one line of at most %d bytes", SEARCH_MAX_BYTES);
    search->length = text_copy(search->bytes, text).length;
    return true;
}

bool search_matches(const struct search *search, struct text text)
{
    struct text wanted = {search->bytes, search->length};
    if (wanted.length == 0)
        return true;
    /* Setting this bit makes a letter lower case, which rules out most positions without a call. */
    const char case_bit = 0x20;
    for (size_t at = 0; at + wanted.length <= text.length; at++)
        if ((text.bytes[at] | case_bit) == (wanted.bytes[0] | case_bit) &&
            text_equals_folded((struct text){text.bytes + at, wanted.length}, wanted))
            return true;
    return false;
}

bool search_matches_stream(const struct search *search, const struct stream_info *info)
{
    if (search_matches(search, info->stream.identity.subject) ||
        search_matches(search, info->stream.selectors))
        return true;
    char peer[ADDRESS_TEXT_BYTES], id[STREAM_ID_BYTES];
    stream_info_format_peer(info, peer);
    stream_id_format(info->serial, info->stream.handle, id);
    return search_matches(search, text_from(peer)) || search_matches(search, text_from(id));
}
