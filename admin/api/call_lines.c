/* Parses each command of a call, checks the caller's access, and starts it. The token is checked
 * again for each line of a batch, so an expiry or a revocation stops the rest of the batch. */
#include "admin/api/call.h"

#include "admin/context.h"
#include "admin/protocol/access.h"

/* Each reader can hold a page of several MiB. */
#define MAX_READERS 8
/* A batch starts no more commands once its replies are this long. */
#define MAX_BATCH_REPLY_BYTES (8u << 20)

static bool is_late(const struct api_call *call)
{
    return clock_monotonic_ms() > call->last_start_ms;
}

static bool must_wait(const struct api_call *call, enum call_wait wait)
{
    const struct master_api *master = &call->calls->admin->master;
    switch (wait) {
    case WAIT_REPLIES:
        return call->replies.count > 0;
    case WAIT_CONGESTION:
        return master->is_congested(master->context) && !is_late(call);
    case WAIT_READERS:
        return !call->is_reader && call->calls->reader_count >= MAX_READERS && !is_late(call);
    default:
        return false;
    }
}

bool call_can_continue(const struct api_call *call)
{
    return call->rest.bytes && !must_wait(call, call->wait) && !reply_queue_is_full(&call->replies);
}

static enum call_wait wait_before(const struct api_call *call, const struct command_spec *command)
{
    if (command->is_publishing)
        return must_wait(call, WAIT_CONGESTION) ? WAIT_CONGESTION : WAIT_NOTHING;
    if (must_wait(call, WAIT_REPLIES))
        return WAIT_REPLIES;
    return command->only_reads && must_wait(call, WAIT_READERS) ? WAIT_READERS : WAIT_NOTHING;
}

/* The keys are loaded on first use, so a master that gets no token needs no cryptography. */
static bool load_keys(struct api_calls *calls, struct error *error)
{
    const struct admin *admin = calls->admin;
    bool ok = token_verifier_configure(&calls->verifier, admin->config, error);
    for (size_t i = 0; ok && i < admin->config->auth.issuer_count; i++) {
        struct text issuer = text_from(admin->config->auth.issuers[i].issuer);
        struct text jwks = admin->master.key_set(admin->master.context, issuer);
        ok = jwks.length == 0 ||
             token_verifier_set_fetched_keys(&calls->verifier, issuer, jwks, error);
    }
    return ok;
}

static const struct claims *authenticate(struct api_calls *calls, const struct api_request *api,
                                         struct error *error)
{
    const struct admin *admin = calls->admin;
    if (!calls->has_keys && !load_keys(calls, error)) {
        logging_error("the HTTP API cannot load the token keys: %s", error->message);
        error_set(error, ERROR_UNAVAILABLE, "the token keys cannot be loaded; try again");
        return NULL;
    }
    calls->has_keys = true;
    const struct revocations *revoked = admin->master.revocations(admin->master.context);
    if (revoked && api->answer.length > 0)
        return token_verifier_check_answer(&calls->verifier, revoked, api->answer,
                                           api->answer_issued_us, clock_wall_ms(), error);
    if (revoked)
        return token_verifier_check(&calls->verifier, revoked, api->token, clock_wall_ms(), error);
    error_set(error, ERROR_UNAVAILABLE, "the broker is stopping; try again shortly");
    return NULL;
}

/* An answer of auth.authorize_url counts only for the commands that it can be asked about. */
static struct caller identify(struct api_call *call, const struct command_spec *command,
                              struct error *token_error)
{
    struct caller caller = {
        .public_selectors = &call->calls->admin->config->auth.public_selectors,
        .open_publish = call->api.open_publish,
        .peer = call->api.peer,
    };
    bool takes_answer = command && (command->access & ACCESS_BIT(SUBSCRIBE));
    if (call->api.token.length > 0 || (takes_answer && call->api.answer.length > 0)) {
        caller.claims = authenticate(call->calls, &call->api, token_error);
        caller.token_error = caller.claims ? NULL : token_error;
    }
    return caller;
}

static bool check_limits(const struct api_call *call, struct error *error)
{
    if (is_late(call))
        return error_set(error, ERROR_UNAVAILABLE,
                         "the broker did not get to this command within limits.request_timeout; it "
                         "was not carried out");
    if (call->output.lines.length > MAX_BATCH_REPLY_BYTES)
        return error_set(error, ERROR_UNAVAILABLE,
                         "the batch's replies exceed 8 MiB, so this command was not carried out; "
                         "send it again");
    return true;
}

static void start(struct api_call *call, const struct command_spec *command,
                  struct admin_request *request)
{
    /* The worker sees only the status of the whole call, and a batch's is 200. */
    const struct claims *claims = request->caller->claims;
    const struct command_origin origin = {
        .log = call->api.command.bytes ? NULL : call->calls->admin->refusals,
        .method = "POST",
        .path = "/api/batch",
        .peer = call->api.peer,
        .subject = claims ? claims->subject : TEXT_ABSENT,
        .topics = request->fields[FIELD_TOPIC].raw,
    };
    struct reply *reply = reply_begin(&call->replies, request->fields[FIELD_REF].raw, &origin);
    if (!reply)
        return;
    if (command && command->only_reads && !call->is_reader) {
        call->is_reader = true;
        call->calls->reader_count++;
    }
    if (!command || !command_start(call->calls->admin, command, request, reply, &call->running))
        reply_fail(reply, request->error);
    else if (!command->is_publishing)
        call->wait = WAIT_REPLIES;
}

/* Returns false if the command must wait; the line is then parsed again later. */
static bool handle_line(struct api_call *call, struct text line)
{
    struct error error, token_error;
    struct admin_request request;
    const struct command_spec *command =
        admin_request_parse(&request, line, &call->calls->scratch, &error)
            ? admin_request_command(&request, call->api.command)
            : NULL;
    struct caller caller = identify(call, command, &token_error);
    request.caller = &caller;
    if (!command || !command_spec_allows_http(command, call->api.origin_may_change, &error) ||
        !admin_request_check_fields(&request, command) || !check_limits(call, &error)) {
        start(call, NULL, &request);
        return true;
    }
    request.default_key = call->api.idempotency_key;
    if (!access_check(&caller, command, &request))
        command = NULL;
    else if ((call->wait = wait_before(call, command)) != WAIT_NOTHING)
        return false;
    start(call, command, &request);
    return true;
}

void call_start_next(struct api_call *call)
{
    bool is_batch = !call->api.command.bytes;
    struct text line = call->rest, rest = TEXT_ABSENT;
    if (is_batch) {
        rest = call->rest;
        text_split(&rest, '\n', &line);
    }
    struct json_scanner scanner = json_scan_start(line);
    bool is_blank = json_scan_is_at_end(&scanner);
    call->wait = WAIT_NOTHING;
    if ((is_batch && is_blank) || handle_line(call, is_blank ? TEXT("{}") : line))
        call->rest = rest;
}
