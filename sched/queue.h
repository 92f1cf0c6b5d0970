/* Decides which waiting request is granted next, and on which node. It makes no system call and
 * has no clock: time is passed in. */
#pragma once

#include "conf/cluster.h"

typedef struct Queue Queue;

/* One task's wish for containers. The caller owns it, fills in the fields up to `waiting`, zeroes
 * the rest, and keeps it in place while it waits or holds a grant. */
typedef struct {
    void *owner;
    Amount each;
    int64_t order;   /* the lowest goes first; equals go first in, first out */
    Strings locks;   /* it is passed over while another holds one of these */
    bool exclusive;  /* nothing is granted beside it */
    bool elastic;    /* it makes do with less, rather than wait for a grant that lingers */
    int64_t waiting; /* containers asked for and not yet granted */
    int64_t since_ms;
    int64_t ticket;
    GSequenceIter *place; /* in line; or else it waits among `parked` */
    GPtrArray *parked;
} Request;

typedef struct {
    Request *request;
    size_t node;
    int64_t waited_ms;
    Amount amount;
    bool lingers;
} Grant;

typedef struct {
    int64_t outstanding_requests;
    int64_t outstanding_containers;
    int64_t allocated_containers;
    Amount free;
} QueueStatus;

Queue *queue_new(const Cluster *cluster);
void queue_free(Queue *queue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Queue, queue_free)

/* Fails, with both numbers, if `each` could never fit. One that doesn't fit yet just waits. */
bool queue_admit(const Queue *queue, const char *name, Amount each, GError **error);

/* Asks for `count` more containers for an admitted request. One that still waits keeps its place.
 */
void queue_submit(Queue *queue, Request *request, int64_t count, int64_t now_ms);

/* Gives up what the request still waits for. */
void queue_withdraw(Queue *queue, Request *request);

/* The next decision; false when nothing more can be granted until something changes. */
bool queue_grant(Queue *queue, int64_t now_ms, Grant *grant);

/* The grant's work is done, but it keeps a part for what must stay. It gives up its locks. */
void queue_linger(Queue *queue, Grant *grant, Amount kept);

void queue_release(Queue *queue, const Grant *grant);

/* Fills in the owners of the requests that are next in line, and returns how many. */
size_t queue_peek(const Queue *queue, void **owners, size_t most);

QueueStatus queue_status(const Queue *queue);
