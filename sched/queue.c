/* Grants requests in order. */
#include "sched/queue.h"

#include "conf/error.h"

struct Queue {
    const Cluster *cluster;
    Amount *free; /* per node, as is the next */
    Amount *lingering;
    GSequence *line;
    GHashTable *locks; /* those that are held, each with the requests that wait for it */
    bool excluded;
    int64_t tickets;
    QueueStatus status;
};

static bool amount_fits(Amount wanted, Amount room) {
    return wanted.memory_bytes <= room.memory_bytes && wanted.millicores <= room.millicores;
}

static void amount_add(Amount *sum, Amount amount, int sign) {
    sum->memory_bytes += sign * amount.memory_bytes;
    sum->millicores += sign * amount.millicores;
}

static void node_add_free(Queue *queue, size_t node, Amount amount, int sign) {
    amount_add(&queue->free[node], amount, sign);
    amount_add(&queue->status.free, amount, sign);
}

Queue *queue_new(const Cluster *cluster) {
    Queue *queue = g_new0(Queue, 1);
    queue->cluster = cluster;
    queue->free = g_new0(Amount, cluster->nodes->len);
    queue->lingering = g_new0(Amount, cluster->nodes->len);
    queue->line = g_sequence_new(NULL);
    queue->locks =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (size_t node = 0; node < cluster->nodes->len; node++)
        node_add_free(queue, node, cluster_node(cluster, node)->size, +1);
    return queue;
}

void queue_free(Queue *queue) {
    g_hash_table_unref(queue->locks);
    g_sequence_free(queue->line);
    g_free(queue->lingering);
    g_free(queue->free);
    g_free(queue);
}

bool queue_admit(const Queue *queue, const char *name, Amount each, GError **error) {
    for (size_t node = 0; node < queue->cluster->nodes->len; node++)
        if (amount_fits(each, cluster_node(queue->cluster, node)->size))
            return true;
    Amount largest = cluster_largest(queue->cluster);
    if (each.millicores > largest.millicores)
        return error_set(error,
                         "%s needs %s core%s, but the budget is %s core%s. "
                         "Lower its cores or raise --budget-cores.",
                         name, cores_format(each.millicores).text,
                         each.millicores == MILLICORES_PER_CORE ? "" : "s",
                         cores_format(largest.millicores).text,
                         largest.millicores == MILLICORES_PER_CORE ? "" : "s");
    return error_set(
        error, "%s needs %s, but the budget is %s. Lower its memory or raise --budget-memory.",
        name, size_format_exact(each.memory_bytes).text,
        size_format_exact(largest.memory_bytes).text);
}

static int request_compare(const void *one, const void *other, void *nothing) {
    (void)nothing;
    const Request *first = one;
    const Request *second = other;
    int64_t difference = first->order - second->order ?: first->ticket - second->ticket;
    return (difference > 0) - (difference < 0);
}

static void line_join(Queue *queue, Request *request) {
    request->parked = NULL;
    request->place = g_sequence_insert_sorted(queue->line, request, request_compare, NULL);
}

static void line_leave(Request *request) {
    if (request->parked)
        g_ptr_array_remove_fast(g_steal_pointer(&request->parked), request);
    else
        g_sequence_remove(g_steal_pointer(&request->place));
}

static void request_change(Queue *queue, Request *request, int64_t difference) {
    bool waited = request->waiting > 0;
    request->waiting += difference;
    if (request->waiting && !waited) {
        request->ticket = queue->tickets++;
        line_join(queue, request);
    } else if (!request->waiting && waited) {
        line_leave(request);
    }
    queue->status.outstanding_containers += difference;
    queue->status.outstanding_requests += (request->waiting > 0) - waited;
}

void queue_submit(Queue *queue, Request *request, int64_t count, int64_t now_ms) {
    if (!request->waiting)
        request->since_ms = now_ms;
    request_change(queue, request, count);
}

void queue_withdraw(Queue *queue, Request *request) {
    request_change(queue, request, -request->waiting);
}

/* The first in line whose locks are free. Those before it step aside until theirs are. */
static Request *line_first(Queue *queue) {
    while (!g_sequence_is_empty(queue->line)) {
        Request *request = g_sequence_get(g_sequence_get_begin_iter(queue->line));
        GPtrArray *parked = NULL;
        for (Strings lock = request->locks; lock && *lock && !parked; lock++)
            parked = g_hash_table_lookup(queue->locks, *lock);
        if (!parked)
            return request;
        line_leave(request);
        g_ptr_array_add(request->parked = parked, request);
    }
    return NULL;
}

static Amount request_size(const Queue *queue, const Request *request, size_t node) {
    Amount room = cluster_node(queue->cluster, node)->size;
    amount_add(&room, queue->lingering[node], -1);
    return request->elastic ? (Amount){MIN(request->each.memory_bytes, room.memory_bytes),
                                       MIN(request->each.millicores, room.millicores)}
                            : request->each;
}

bool queue_grant(Queue *queue, int64_t now_ms, Grant *grant) {
    Request *request = queue->excluded ? NULL : line_first(queue);
    for (size_t node = 0; request && node < queue->cluster->nodes->len; node++) {
        Amount amount = request_size(queue, request, node);
        if (!amount_fits(amount, queue->free[node]))
            continue;
        *grant = (Grant){request, node, now_ms - request->since_ms, amount};
        node_add_free(queue, node, amount, -1);
        for (Strings lock = request->locks; lock && *lock; lock++)
            g_hash_table_insert(queue->locks, (char *)*lock, g_ptr_array_new());
        queue->excluded = request->exclusive;
        queue->status.allocated_containers++;
        request_change(queue, request, -1);
        return true;
    }
    return false;
}

static void locks_release(Queue *queue, const Request *request) {
    queue->excluded &= !request->exclusive;
    for (Strings lock = request->locks; lock && *lock; lock++) {
        const GPtrArray *parked = g_hash_table_lookup(queue->locks, *lock);
        for (size_t i = 0; parked && i < parked->len; i++)
            line_join(queue, parked->pdata[i]);
        g_hash_table_remove(queue->locks, *lock);
    }
}

void queue_linger(Queue *queue, Grant *grant, Amount kept) {
    locks_release(queue, grant->request);
    node_add_free(queue, grant->node, grant->amount, +1);
    node_add_free(queue, grant->node, kept, -1);
    amount_add(&queue->lingering[grant->node], kept, +1);
    grant->amount = kept;
    grant->lingers = true;
}

void queue_release(Queue *queue, const Grant *grant) {
    if (grant->lingers)
        amount_add(&queue->lingering[grant->node], grant->amount, -1);
    else
        locks_release(queue, grant->request);
    node_add_free(queue, grant->node, grant->amount, +1);
    queue->status.allocated_containers--;
}

size_t queue_peek(const Queue *queue, void **owners, size_t most) {
    size_t count = 0;
    for (GSequenceIter *at = g_sequence_get_begin_iter(queue->line);
         count < most && !g_sequence_iter_is_end(at); at = g_sequence_iter_next(at))
        owners[count++] = ((const Request *)g_sequence_get(at))->owner;
    return count;
}

QueueStatus queue_status(const Queue *queue) {
    return queue->status;
}
