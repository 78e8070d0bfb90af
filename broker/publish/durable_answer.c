/* The rules fill in the answer when they decide, but it is sent only when the operation completes.
 */
#include "broker/publish/durable_answer.h"

#include <stdlib.h>

struct waiting_answer {
    struct durable_answer answer;
    struct completion completion;
};

static void on_done(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)tag;
    struct waiting_answer *waiting = owner;
    /* After a failure to store, the details describe a state that may never have been committed. */
    if (outcome->error && error_code_status(outcome->error->code) >= 500)
        waiting->answer.flags = waiting->answer.type_length = 0;
    /* Large enough for any answer, so this buffer never has to grow. */
    char bytes[DURABLE_ANSWER_MAX_BYTES];
    struct buffer encoded = {.bytes = bytes, .capacity = sizeof bytes};
    durable_answer_encode(&waiting->answer, outcome->error, &encoded);
    completion_call(waiting->completion, &(struct outcome){.id = buffer_text(&encoded)});
    free(waiting);
}

bool durable_answer_wrap(struct operation *operation, struct completion *completion)
{
    struct waiting_answer *waiting = malloc(sizeof *waiting);
    if (!waiting)
        return false;
    *waiting = (struct waiting_answer){.completion = *completion};
    operation->answer = &waiting->answer;
    *completion = (struct completion){.done = on_done, .owner = waiting};
    return true;
}
