#include "broker/cluster/redis/dns_thread.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct question {
    int fd;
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

static void *look_up(void *context)
{
    struct question *question = context;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *list;
    struct resolver_answer answer = {
        .error_number = getaddrinfo(question->host, question->port, &hints, &list)};
    if (answer.error_number == 0) {
        const struct addrinfo *chosen = pick(list, question->attempt);
        answer.address.length = chosen->ai_addrlen;
        memcpy(&answer.address.storage, chosen->ai_addr, chosen->ai_addrlen);
        freeaddrinfo(list);
    }
    /* It fails only if the asker has given up. */
    (void)send(question->fd, &answer, sizeof answer, MSG_NOSIGNAL);
    close(question->fd);
    free(question);
    return NULL;
}

int resolver_start(const char *host, uint16_t port, unsigned attempt)
{
    size_t host_size = strlen(host) + 1;
    struct question *question = malloc(sizeof *question + host_size);
    int ends[2];
    if (!question ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
        free(question);
        return -1;
    }
    *question = (struct question){.fd = ends[1], .attempt = attempt};
    (void)snprintf(question->port, sizeof question->port, "%u", port);
    memcpy(question->host, host, host_size);
    pthread_t thread;
    int error_number = pthread_create(&thread, NULL, look_up, question);
    if (error_number == 0) {
        (void)pthread_detach(thread);
        return ends[0];
    }
    close(ends[0]);
    close(ends[1]);
    free(question);
    errno = error_number;
    return -1;
}
