/* A topic counts for each of its first few prefixes that end in a slash. A topic that has none
 * counts for the empty prefix. A publisher's name is its address, and then LF and its subject. */
#include "admin/diagnosis/busiest.h"

#include "admin/context.h"
#include "admin/protocol/json_member.h"
#include "base/model/traffic.h"
#include "base/util/random.h"

#include <stdlib.h>

#define PREFIX_LEVELS 3
#define DEFAULT_PUBLISHERS 100

struct busiest {
    struct traffic publishers, prefixes;
};

struct publisher_listing {
    struct sliced_job job;
    size_t limit;
    struct text subject;
    char storage[];
};

struct busiest *busiest_new(void)
{
    struct busiest *busiest = calloc(1, sizeof *busiest);
    if (busiest && random_fill(&busiest->publishers.key, sizeof(struct hash_key)) &&
        random_fill(&busiest->prefixes.key, sizeof(struct hash_key)))
        return busiest;
    free(busiest);
    return NULL;
}

static void count_prefixes(struct traffic *prefixes, struct text topic, const struct record *event)
{
    size_t levels = 0, end = min_u64(topic.length, TRAFFIC_NAME_BYTES);
    for (size_t i = 0; i < end && levels < PREFIX_LEVELS; i++) {
        if (topic.bytes[i] != '/')
            continue;
        traffic_add(prefixes, (struct text){topic.bytes, i + 1}, event->length,
                    event->time_us / 1000);
        levels++;
    }
    if (levels == 0)
        traffic_add(prefixes, TEXT(""), event->length, event->time_us / 1000);
}

void busiest_count(struct busiest *busiest, const struct record *event)
{
    for (struct text rest = event->topics, topic; text_split(&rest, '\n', &topic);)
        count_prefixes(&busiest->prefixes, topic, event);

    char name[TRAFFIC_NAME_BYTES];
    struct text peer = event->peer.bytes ? event->peer : TEXT("unix"), subject = event->subject;
    peer.length = min_u64(peer.length, IP_TEXT_BYTES);
    size_t length = text_copy(name, peer).length;
    if (subject.bytes) {
        name[length++] = '\n';
        subject.length = min_u64(subject.length, sizeof name - length);
        length += text_copy(name + length, subject).length;
    }
    traffic_add(&busiest->publishers, (struct text){name, length}, event->length,
                event->time_us / 1000);
}

static void end_row(struct buffer *out, const struct traffic_rate *rate)
{
    buffer_printf(out, ",\"rate\":%.2f,\"bytes_rate\":%.0f}", rate->events, rate->bytes);
}

void busiest_append_prefixes(const struct busiest *busiest, struct text prefix, size_t limit,
                             struct buffer *out)
{
    struct traffic_rate rates[TRAFFIC_ENTRIES];
    size_t count = traffic_busiest(&busiest->prefixes, clock_wall_ms(), rates), rows = 0;
    buffer_append_text(out, TEXT(",\"prefixes\":["));
    for (size_t i = 0; i < count && rows < limit; i++) {
        if (!text_starts_with(rates[i].name, prefix))
            continue;
        buffer_append_text(out, rows++ ? TEXT(",{\"prefix\":") : TEXT("{\"prefix\":"));
        buffer_append_json(out, rates[i].name);
        end_row(out, &rates[i]);
    }
    buffer_append_text(out, TEXT("]"));
}

static bool write_publishers(struct sliced_job *job, struct slice slice)
{
    (void)slice;
    const struct publisher_listing *listing = container_of(job, struct publisher_listing, job);
    struct buffer *out = &job->answer;
    struct traffic_rate rates[TRAFFIC_ENTRIES];
    size_t count = traffic_busiest(&job->admin->busiest->publishers, clock_wall_ms(), rates);
    buffer_append_text(out, TEXT(",\"publishers\":["));
    for (size_t i = 0, rows = 0; i < count && rows < listing->limit; i++) {
        struct text subject = rates[i].name, peer;
        text_split(&subject, '\n', &peer);
        if (listing->subject.bytes && !(subject.bytes && text_equals(subject, listing->subject)))
            continue;
        buffer_append_text(out, rows++ ? TEXT(",{\"peer\":") : TEXT("{\"peer\":"));
        buffer_append_json(out, peer);
        json_member_append_text(out, "subject", subject);
        end_row(out, &rates[i]);
    }
    buffer_append_text(out, TEXT("]"));
    return true;
}

struct sliced_job *list_publishers(struct admin *admin, struct admin_request *request)
{
    struct text subject = TEXT_ABSENT;
    size_t limit = DEFAULT_PUBLISHERS;
    if (!admin_request_text(request, FIELD_SUBJECT, &subject) ||
        !admin_request_limit(request, TRAFFIC_ENTRIES, &limit))
        return NULL;
    struct publisher_listing *listing =
        job_new(admin, sizeof *listing + subject.length, request->error);
    if (!listing)
        return NULL;
    listing->job.step = write_publishers;
    listing->limit = limit;
    listing->subject = text_copy(listing->storage, subject);
    return &listing->job;
}

void busiest_save(const struct busiest *busiest, struct buffer *out)
{
    traffic_save(&busiest->publishers, out);
    traffic_save(&busiest->prefixes, out);
}

void busiest_restore(struct busiest *busiest, struct binary_reader *in)
{
    traffic_restore(&busiest->publishers, in);
    traffic_restore(&busiest->prefixes, in);
}
