/* The subject that is noted here is only for the record of a refusal, and never decides anything.
 */
#include "worker/api/identify.h"

#include "base/util/base64url.h"
#include "base/util/json_load.h"
#include "worker/api/authorize.h"

void identify_claimed_subject(struct exchange *exchange, struct text token)
{
    struct text header, payload;
    struct buffer json = {0};
    if (token.length <= JWT_MAX_BYTES && text_split(&token, '.', &header) &&
        text_split(&token, '.', &payload) && base64url_decode(&json, payload)) {
        json_t *claims = json_load_text(buffer_text(&json), JSON_DECODE_INT_AS_REAL, NULL);
        exchange_note_subject(exchange,
                              text_from(json_string_value(json_object_get(claims, "sub"))), false);
        json_decref(claims);
    }
    buffer_free(&json);
}

struct text identify_token(struct exchange *exchange, const struct request *request,
                           struct form *query)
{
    *query = (struct form){0};
    if (exchange->handler->find_token)
        return exchange->handler->find_token(exchange, request);
    struct text from_query = TEXT_ABSENT;
    bool is_readable = form_start(query, request->query);
    for (struct form_field field; is_readable && form_next(query, &field);)
        if (text_equals(field.name, TEXT("token")))
            from_query = field.value;
    return auth_find_token(exchange->worker->auth, request, from_query, clock_wall_ms());
}

void identify_requester(struct exchange *exchange, const struct request *request)
{
    struct auth *auth = exchange->worker->auth;
    struct form form;
    struct text token = identify_token(exchange, request, &form);
    struct error ignored;
    const struct claims *claims = NULL;
    if (exchange->auth_answer)
        claims = auth_check_answer(auth, exchange->auth_answer, clock_wall_ms(), &ignored);
    else if (token.length > 0)
        claims = token_verifier_find_verified(&auth->verifier, token);
    if (claims)
        exchange_note_subject(exchange, claims->subject, true);
    else
        identify_claimed_subject(exchange, token);
    form_free(&form);
}
