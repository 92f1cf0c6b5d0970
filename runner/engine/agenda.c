/* The agenda. */
#include "runner/engine/agenda.h"

typedef struct {
    GArray *waiters; /* of Edge, turned round; or NULL */
    uint32_t awaited;
    uint32_t needs; /* one for itself, and one for each waiter that is still needed */
    bool concluded;
    Verdict verdict;
    Obstacle obstacle;
} Entry;

struct Agenda {
    const Job *job;
    GArray *due; /* of uint32_t */
    size_t taken;
    Entry entries[];
};

static void edge_add(Agenda *agenda, uint32_t step, const Edge *edge) {
    Entry *other = &agenda->entries[edge->task];
    if (!edge_waits(edge) || edge->kind == EDGE_TARGET)
        return;
    other->waiters = other->waiters ?: g_array_new(false, false, sizeof(Edge));
    g_array_append_vals(other->waiters, &(Edge){step, edge->kind}, 1);
    other->needs++;
    agenda->entries[step].awaited++;
}

Agenda *agenda_new(const Job *job) {
    Agenda *agenda = g_malloc0(sizeof(Agenda) + job_count_steps(job) * sizeof(Entry));
    *agenda = (Agenda){job, g_array_new(false, false, sizeof(uint32_t))};
    for (uint32_t task = 0; task < job->tasks->len; task++)
        EDGES_FOR_EACH (edge, job_task(job, task))
            edge_add(agenda, task, edge);
    for (size_t i = 0; i < job->ties->len; i++)
        edge_add(agenda, g_array_index(job->ties, Tie, i).step,
                 &g_array_index(job->ties, Tie, i).edge);
    for (uint32_t step = 0; step < job_count_steps(job); step++) {
        agenda->entries[step].needs++;
        if (!agenda->entries[step].awaited)
            g_array_append_val(agenda->due, step);
    }
    return agenda;
}

void agenda_free(Agenda *agenda) {
    for (size_t step = 0; step < job_count_steps(agenda->job); step++)
        g_clear_pointer(&agenda->entries[step].waiters, g_array_unref);
    g_array_unref(agenda->due);
    g_free(agenda);
}

bool agenda_take_due(Agenda *agenda, size_t *step, Obstacle *obstacle) {
    if (agenda->taken == agenda->due->len)
        return false;
    *step = g_array_index(agenda->due, uint32_t, agenda->taken++);
    *obstacle = agenda->entries[*step].obstacle;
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
        if (--agenda->entries[task].needs || task >= agenda->job->tasks->len)
            continue;
        EDGES_FOR_EACH (edge, job_task(agenda->job, task))
            if (edge_waits(edge))
                g_queue_push_tail(&dropped, GSIZE_TO_POINTER(edge->task));
    }
}

static Obstacle obstacle_make(const Job *job, size_t step, Verdict verdict) {
    if (step >= job->tasks->len)
        return (Obstacle){job_fault(job, step - job->tasks->len)->name, "never fired"};
    return (Obstacle){job_task(job, step)->name, verdict == VERDICT_FAILED    ? "failed"
                                                 : verdict == VERDICT_SKIPPED ? "was skipped"
                                                                              : "did not run"};
}

void agenda_conclude(Agenda *agenda, size_t step, Verdict verdict) {
    Entry *entry = &agenda->entries[step];
    if (entry->concluded)
        return;
    entry->concluded = true;
    entry->verdict = verdict;
    for (size_t i = 0; entry->waiters && i < entry->waiters->len; i++) {
        Edge edge = g_array_index(entry->waiters, Edge, i);
        Entry *waiter = &agenda->entries[edge.task];
        if (!waiter->obstacle.name && edge_is_broken(edge.kind, verdict))
            waiter->obstacle = obstacle_make(agenda->job, step, verdict);
        if (!--waiter->awaited)
            g_array_append_val(agenda->due, edge.task);
    }
    need_drop(agenda, step);
}

bool agenda_is_needed(const Agenda *agenda, size_t task) {
    return agenda->entries[task].needs;
}

Verdict agenda_verdict(const Agenda *agenda, size_t step) {
    return agenda->entries[step].concluded ? agenda->entries[step].verdict : VERDICTS;
}
