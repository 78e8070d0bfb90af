/* Records a worker's refusals in its stream table, and in the access log. */
#include "worker/report/refusals.h"

#include "base/util/json_load.h"
#include "shm/streams/refusal_log.h"
#include "worker/report/access_log.h"

/* A longer body has more than an error, such as a long `ref`, and is not worth parsing. */
#define MAX_PARSED_BYTES 8192

void refusals_record(struct worker *worker, struct refusal_kind kind, struct text message,
                     const struct request_summary *request)
{
    struct refusal_log *log = stream_table_writer_refusals(worker->stream_table);
    access_log_refusal(worker, refusal_log_record(log, kind, message, request));
}

static unsigned code_for_status(int status)
{
    for (enum error_code code = 0; status < 500 && code < ERROR_CODE_COUNT; code++)
        if (error_code_status(code) == status)
            return code;
    return status < 500    ? ERROR_BAD_REQUEST
           : status == 507 ? ERROR_STORAGE_FULL
                           : ERROR_UNAVAILABLE;
}

void refusals_record_answer(struct worker *worker, int status, struct text body,
                            const struct request_summary *request)
{
    bool is_json = text_starts_with(body, TEXT("{"));
    json_t *reply = is_json && body.length <= MAX_PARSED_BYTES
                        ? json_load_text(body, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL)
                        : NULL;
    const json_t *error = json_object_get(reply, "error");
    unsigned code = refusal_code_find(text_from(json_string_value(json_object_get(error, "code"))));
    struct text message = text_from(json_string_value(json_object_get(error, "message")));
    if (!is_json)
        text_split(&body, '\n', &message);

    struct refusal_kind kind = refusal_kind_of(code != ERROR_NONE ? code : code_for_status(status));
    kind.status = (uint16_t)status;
    refusals_record(worker, kind, message, request);
    json_decref(reply);
}

void refusals_record_handshake(struct worker *worker, const char *cause,
                               const struct request_summary *request)
{
    static const struct {
        const char *words, *meaning;
    } causes[] = {
        {"http request", "the client sent plain HTTP to a TLS port"},
        {"alert unknown ca", "the client does not trust the certificate"},
        {"alert certificate unknown", "the client does not accept the certificate"},
        {"alert bad certificate", "the client does not accept the certificate"},
        {"alert certificate expired", "the client says that the certificate has expired"},
        {"unsupported protocol", "the client's version of TLS is too old"},
    };
    struct error explained;
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (strstr(cause, causes[i].words)) {
            error_set(&explained, ERROR_BAD_REQUEST, "%s (%s)", causes[i].meaning, cause);
            cause = explained.message;
            break;
        }
    }
    refusals_record(worker, refusal_kind_of(REFUSAL_TLS_HANDSHAKE), text_from(cause), request);
}
