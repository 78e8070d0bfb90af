/* Reads and checks the form that a publisher posts to the hub, without doing any I/O. */
#pragma once

#include "base/model/publication.h"
#include "shm/presence/subscriptions.h"
#include "worker/http/form.h"

/* The storage that a publication borrows from, besides the body itself. */
struct update_form {
    struct form form;
    struct text topics[SELECTORS_MAX];
};

/* `base` is the hub's canonical URL. The result still has to pass publication_check. Call
 * update_form_free even after a failure. */
bool update_form_read(struct update_form *storage, struct text body, enum mercure_version version,
                      struct text base, struct publication *out, struct error *error);
void update_form_free(struct update_form *storage);
