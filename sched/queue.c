/* Grants requests first in, first out. */
#include "sched/queue.h"

#include "conf/error.h"

struct Queue {
    const Cluster *cluster;
    Amount *free; /* per node */
    GQueue waiting;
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
    for (size_t node = 0; node < cluster->nodes->len; node++)
        node_add_free(queue, node, cluster_node(cluster, node)->size, +1);
    return queue;
}

void queue_free(Queue *queue) {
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
                         "Lower --cores or raise --budget-cores.",
                         name, cores_format(each.millicores).text,
                         each.millicores == MILLICORES_PER_CORE ? "" : "s",
                         cores_format(largest.millicores).text,
                         largest.millicores == MILLICORES_PER_CORE ? "" : "s");
    return error_set(
        error, "%s needs %s, but the budget is %s. Lower --memory or raise --budget-memory.", name,
        size_format_exact(each.memory_bytes).text, size_format_exact(largest.memory_bytes).text);
}

/* A request is in line exactly while it waits for something. */
static void request_change(Queue *queue, Request *request, int64_t difference) {
    bool was_in_line = request->waiting > 0;
    request->waiting += difference;
    request->link.data = request;
    if (request->waiting && !was_in_line)
        g_queue_push_tail_link(&queue->waiting, &request->link);
    else if (!request->waiting && was_in_line)
        g_queue_unlink(&queue->waiting, &request->link);
    queue->status.outstanding_containers += difference;
    queue->status.outstanding_requests = queue->waiting.length;
}

void queue_submit(Queue *queue, Request *request, int64_t count, int64_t now_ms) {
    if (!request->waiting)
        request->since_ms = now_ms;
    request_change(queue, request, count);
}

void queue_withdraw(Queue *queue, Request *request) {
    request_change(queue, request, -request->waiting);
}

bool queue_grant(Queue *queue, int64_t now_ms, Grant *grant) {
    Request *request = g_queue_peek_head(&queue->waiting);
    for (size_t node = 0; request && node < queue->cluster->nodes->len; node++) {
        if (!amount_fits(request->each, queue->free[node]))
            continue;
        *grant = (Grant){request, node, now_ms - request->since_ms};
        node_add_free(queue, node, request->each, -1);
        queue->status.allocated_containers++;
        request_change(queue, request, -1);
        return true;
    }
    return false;
}

void queue_release(Queue *queue, const Grant *grant) {
    node_add_free(queue, grant->node, grant->request->each, +1);
    queue->status.allocated_containers--;
}

QueueStatus queue_status(const Queue *queue) {
    return queue->status;
}
