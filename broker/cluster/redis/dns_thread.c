/* Runs getaddrinfo as the only job of a job thread. */
#include "broker/cluster/redis/dns_thread.h"

#include "base/os/job_thread.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

struct dns_lookup {
    struct job job;
    struct job_thread *thread;
    dns_resolved *resolved;
    void *context;

    int status;
    struct address address;

    unsigned attempt;
    char port[8];
    char host[];
};

static const struct addrinfo *pick(const struct addrinfo *list, unsigned attempt)
{
    unsigned count = 1;
    for (const struct addrinfo *item = list->ai_next; item; item = item->ai_next)
        count++;
    for (attempt %= count; attempt > 0 && list->ai_next; attempt--)
        list = list->ai_next;
    return list;
}

static void look_up(struct job *job)
{
    struct dns_lookup *lookup = container_of(job, struct dns_lookup, job);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *list;
    lookup->status = getaddrinfo(lookup->host, lookup->port, &hints, &list);
    if (lookup->status != 0)
        return;
    const struct addrinfo *chosen = pick(list, lookup->attempt);
    lookup->address.length = chosen->ai_addrlen;
    memcpy(&lookup->address.storage, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(list);
}

static void free_lookup(struct job *job)
{
    free(container_of(job, struct dns_lookup, job));
}

static void on_done(struct job *job)
{
    struct dns_lookup finished = *container_of(job, struct dns_lookup, job);
    job_thread_free(finished.thread);
    free_lookup(job);
    finished.resolved(finished.context, finished.status, &finished.address);
}

struct dns_lookup *dns_lookup_start(struct event_base *base, const char *host, uint16_t port,
                                    unsigned attempt, dns_resolved *resolved, void *context)
{
    size_t host_size = strlen(host) + 1;
    struct dns_lookup *lookup = malloc(sizeof *lookup + host_size);
    struct job_thread *thread = lookup ? job_thread_new(base) : NULL;
    if (!thread) {
        free(lookup);
        return NULL;
    }
    *lookup = (struct dns_lookup){
        .job = {.run = look_up, .done = on_done, .discard = free_lookup},
        .thread = thread,
        .resolved = resolved,
        .context = context,
        .attempt = attempt,
    };
    (void)snprintf(lookup->port, sizeof lookup->port, "%u", port);
    memcpy(lookup->host, host, host_size);
    job_thread_submit(thread, &lookup->job);
    return lookup;
}

void dns_lookup_cancel(struct dns_lookup *lookup)
{
    job_thread_abandon(lookup->thread);
}
