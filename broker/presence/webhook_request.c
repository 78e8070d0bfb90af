/* The signature is the HMAC-SHA256 of "ID.TIMESTAMP.BODY", in base64. */
#include "broker/presence/webhook_request.h"

#include "base/config/webhook_secret.h"
#include "base/util/rfc3339.h"

#include <inttypes.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>

static void write_body(const struct webhook *webhook, struct buffer *out)
{
    static const char *const names[WEBHOOK_TYPE_COUNT] = {
        [WEBHOOK_JOIN] = "presence.join",
        [WEBHOOK_LEAVE] = "presence.leave",
        [WEBHOOK_OCCUPIED] = "presence.occupied",
        [WEBHOOK_EMPTY] = "presence.empty",
    };
    char timestamp[RFC3339_BYTES];
    rfc3339_format(webhook->time_ms, timestamp);
    buffer_printf(out, "{\"type\":\"%s\",\"timestamp\":\"%s\",\"data\":{\"topic\":",
                  names[webhook->type], timestamp);
    buffer_append_json(out, webhook->member.topic);
    if (webhook->type == WEBHOOK_JOIN || webhook->type == WEBHOOK_LEAVE) {
        buffer_append_text(out, TEXT(","));
        presence_member_append_json(out, &webhook->member);
    }
    buffer_append_text(out, TEXT("}}"));
}

bool webhook_request_write(const struct webhook *webhook, struct text secret, uint64_t wall_ms,
                           struct buffer *headers, struct buffer *body)
{
    char id[sizeof "msg_" + 16];
    (void)snprintf(id, sizeof id, "msg_%016" PRIx64, webhook->id);
    write_body(webhook, body);

    struct buffer key = {0}, content = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH], signature[2 * SHA256_DIGEST_LENGTH];
    buffer_printf(&content, "%s.%" PRIu64 ".", id, wall_ms / 1000);
    buffer_append_text(&content, buffer_text(body));
    bool is_signed = !body->failed && !content.failed && webhook_secret_decode(&key, secret) &&
                     HMAC(EVP_sha256(), key.bytes, (int)key.length,
                          (const unsigned char *)content.bytes, content.length, digest, NULL);
    if (is_signed) {
        EVP_EncodeBlock(signature, digest, sizeof digest);
        buffer_printf(headers,
                      "webhook-id: %s\nwebhook-timestamp: %" PRIu64 "\nwebhook-signature: v1,%s\n",
                      id, wall_ms / 1000, (const char *)signature);
    }
    buffer_free(&key);
    buffer_free(&content);
    return is_signed && !headers->failed;
}
