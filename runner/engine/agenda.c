/* The agenda. */
#include "runner/engine/agenda.h"

typedef struct {
    GArray *waiters; /* of Edge, turned round; or NULL */
    uint32_t awaited;
    uint32_t needs; /* one for itself, and one for each waiter that is still needed */
    bool concluded;
    Obstacle obstacle;
} Entry;

struct Agenda {
    const Job *job;
    GArray *due; /* of uint32_t */
    size_t taken;
    Entry entries[];
};

Agenda *agenda_new(const Job *job) {
    Agenda *agenda = g_malloc0(sizeof(Agenda) + job->tasks->len * sizeof(Entry));
    *agenda = (Agenda){job, g_array_new(false, false, sizeof(uint32_t))};
    for (uint32_t task = 0; task < job->tasks->len; task++) {
        Entry *entry = &agenda->entries[task];
        entry->needs++;
        EDGES_FOR_EACH (edge, job_task(job, task)) {
            Entry *other = &agenda->entries[edge->task];
            if (!edge_waits(edge))
                continue;
            other->waiters = other->waiters ?: g_array_new(false, false, sizeof(Edge));
            g_array_append_vals(other->waiters, &(Edge){task, edge->kind}, 1);
            other->needs++;
            entry->awaited++;
        }
        if (!entry->awaited)
            g_array_append_val(agenda->due, task);
    }
    return agenda;
}

void agenda_free(Agenda *agenda) {
    for (size_t task = 0; task < agenda->job->tasks->len; task++)
        g_clear_pointer(&agenda->entries[task].waiters, g_array_unref);
    g_array_unref(agenda->due);
    g_free(agenda);
}

bool agenda_take_due(Agenda *agenda, size_t *task, Obstacle *obstacle) {
    if (agenda->taken == agenda->due->len)
        return false;
    *task = g_array_index(agenda->due, uint32_t, agenda->taken++);
    *obstacle = agenda->entries[*task].obstacle;
    return true;
}

static bool edge_is_broken(EdgeKind kind, Verdict verdict) {
    bool failed = verdict == VERDICT_FAILED || verdict == VERDICT_NOT_RUN;
    return kind == EDGE_AFTER ? failed || verdict == VERDICT_SKIPPED : kind == EDGE_SETUP && failed;
}

static void need_drop(Agenda *agenda, size_t first) {
    GQueue dropped = G_QUEUE_INIT;
    g_queue_push_tail(&dropped, GSIZE_TO_POINTER(first));
    while (dropped.length) {
        size_t task = GPOINTER_TO_SIZE(g_queue_pop_head(&dropped));
        if (--agenda->entries[task].needs)
            continue;
        EDGES_FOR_EACH (edge, job_task(agenda->job, task))
            if (edge_waits(edge))
                g_queue_push_tail(&dropped, GSIZE_TO_POINTER(edge->task));
    }
}

void agenda_conclude(Agenda *agenda, size_t task, Verdict verdict) {
    Entry *entry = &agenda->entries[task];
    if (entry->concluded)
        return;
    entry->concluded = true;
    for (size_t i = 0; entry->waiters && i < entry->waiters->len; i++) {
        Edge edge = g_array_index(entry->waiters, Edge, i);
        Entry *waiter = &agenda->entries[edge.task];
        if (!waiter->obstacle.task && edge_is_broken(edge.kind, verdict))
            waiter->obstacle = (Obstacle){job_task(agenda->job, task), verdict};
        if (!--waiter->awaited)
            g_array_append_val(agenda->due, edge.task);
    }
    need_drop(agenda, task);
}

bool agenda_is_needed(const Agenda *agenda, size_t task) {
    return agenda->entries[task].needs;
}
