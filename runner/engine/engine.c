/* The engine: its jobs, their deadlines, and the scheduling pass. */
#include <signal.h>

#include "conf/graph.h"
#include "runner/engine/state.h"
#include "runner/engine/terms.h"

Engine *engine_new(const Cluster *cluster, EngineRules rules, const EngineHooks *hooks) {
    Engine *engine = g_new(Engine, 1);
    *engine = (Engine){cluster, rules, *hooks, queue_new(cluster)};
    engine->told = queue_status(engine->queue);
    queue_limit(engine->queue, rules.most_containers);
    return engine;
}

static void allocations_drop(GQueue *allocations) {
    while (allocations->length)
        arena_free(((Allocation *)g_queue_pop_head_link(allocations)->data)->arena);
}

static void job_state_free(Engine *engine, JobState *job) {
    queue_close(engine->queue, job->queued);
    allocations_drop(&job->running);
    for (size_t place = 0; place < job->job->tasks->len; place++) {
        allocations_drop(&job->tasks[place].parked);
        g_queue_clear_full(&job->tasks[place].retries, g_free);
        g_queue_clear_full(&job->tasks[place].done, g_free);
    }
    g_clear_pointer(&job->agenda, agenda_free);
    g_queue_unlink(&engine->jobs, &job->link);
    g_queue_remove(&engine->timed, job);
    g_free(job);
}

void engine_free(Engine *engine) {
    g_queue_clear(&engine->finished);
    g_queue_clear(&engine->lingering);
    while (engine->jobs.length)
        job_state_free(engine, g_queue_peek_head(&engine->jobs));
    queue_free(engine->queue);
    g_free(engine);
}

void engine_emit(Engine *engine, Event event) {
    event.seq = ++engine->events;
    event.elapsed_ms = engine_now_ms(engine);
    if (event.allocation) {
        event.job_id = event.allocation->job_id;
        event.job = event.allocation->job;
    }
    engine->hooks.emit(engine->hooks.context, &event);
}

static void requests_add(const Engine *engine, JobState *state) {
    const Job *job = state->job;
    g_autofree bool *early = g_new(bool, job->tasks->len + 1);
    for (size_t place = 0; place < job->tasks->len; place++)
        state->has_workers |= !(early[place] = job_task(job, place)->service);
    graph_bring_along(job, early, NULL);
    for (size_t place = 0; place < job->tasks->len; place++) {
        TaskState *task = &state->tasks[place];
        *task = (TaskState){state, job_task(job, place),
                            terms_request(engine->cluster, job, job_task(job, place))};
        task->request.owner = task;
        task->request.endless = !state->has_workers;
        task->request.early = early[place] && !task->task->ready;
        queue_add(state->queued, &task->request);
    }
}

static bool job_admit(const Engine *engine, JobState *job, GError **error) {
    if (!queue_admit(engine->queue, job->queued, error))
        return false;
    for (size_t place = 0; engine->hooks.admit && place < job->job->tasks->len; place++) {
        const TaskState *state = &job->tasks[place];
        Allocation sample = {.job = job->job, .task = state->task, .amount = state->request.each};
        if (!engine->hooks.admit(engine->hooks.context, &sample, error)) {
            (*error)->code = REFUSAL_TOO_LARGE;
            return false;
        }
    }
    return true;
}

bool engine_submit(Engine *engine, const Job *job, int64_t id, GError **error) {
    JobState *state = g_malloc0(sizeof(JobState) + job->tasks->len * sizeof(TaskState));
    *state = (JobState){job, id,
                        queue_open(engine->queue, &(JobTerms){state, job->name, job->class_name,
                                                              job->user, job->gang}),
                        .deadline_ms = NEVER, .link.data = state};
    g_queue_push_tail_link(&engine->jobs, &state->link);
    engine_emit(engine, (Event){EVENT_SUBMITTED, id, job, .budget = engine->cluster->budget});
    requests_add(engine, state);
    state->halted = !job_admit(engine, state, error);
    if (state->halted) {
        engine_emit(engine, (Event){EVENT_REFUSED, id, job, .refusal = *error});
        state->counts[VERDICT_NOT_RUN] = job_count_copies(job);
    } else {
        course_begin(engine, state);
    }
    if (!state->undecided)
        g_queue_push_tail(&engine->finished, state);
    course_advance(engine, state);
    return !state->halted;
}

static JobState *deadline_find_first(const Engine *engine) {
    JobState *first = NULL;
    for (const GList *link = engine->timed.head; link; link = link->next) {
        JobState *job = link->data;
        if (!job->halted && job->deadline_ms < (first ? first->deadline_ms : NEVER))
            first = job;
    }
    return first;
}

int64_t engine_patience_ms(const Engine *engine) {
    const JobState *job = deadline_find_first(engine);
    return job ? MAX(job->deadline_ms - engine_now_ms(engine), 0) : -1;
}

static void deadlines_enforce(Engine *engine) {
    while (engine_patience_ms(engine) == 0) {
        JobState *job = deadline_find_first(engine);
        g_autofree char *message = g_strdup_printf("did not run: its job timed out after %s.",
                                                   time_format(job->job->timeout_ms).text);
        course_stop(engine, job, (Stop){REASON_TIMEOUT, SIGTERM, job->job->timeout_ms}, message);
    }
}

void engine_pause(Engine *engine, bool paused) {
    int64_t now_ms = engine_now_ms(engine);
    for (const GList *link = engine->timed.head; link && !paused; link = link->next)
        ((JobState *)link->data)->deadline_ms += now_ms - engine->paused_ms;
    engine->paused_ms = now_ms;
}

static void daemons_dismiss(const Engine *engine) {
    for (const GList *link = engine->lingering.head; link; link = link->next) {
        const TaskState *state = allocation_task(link->data);
        if (!agenda_is_needed(state->job->agenda, task_place(state)))
            attempt_stop(engine, link->data, (Stop){REASON_EXIT, SIGTERM});
    }
}

static void job_finish(Engine *engine, JobState *job) {
    bool failed = job->counts[VERDICT_FAILED] || job->counts[VERDICT_NOT_RUN];
    Result result = job->cancelled ? RESULT_CANCELLED : (failed ? RESULT_FAILED : RESULT_PASSED);
    engine_emit(engine,
                (Event){EVENT_FINISHED, job->id, job->job, .finished = {result, job->counts}});
    job_state_free(engine, job);
}

/* The other decisions follow from drivers and from changes to nodes, and the engine has neither. */
static void decision_follow(Engine *engine, const Decision *decision) {
    if (decision->kind == DECISION_GRANT) {
        attempt_begin(engine, decision->grant);
    } else if (decision->kind == DECISION_PREEMPT) {
        attempt_preempt(engine, decision->grant->owner);
    } else {
        g_assert(decision->kind == DECISION_FAIL);
        g_autofree char *message =
            g_strdup_printf("did not run, because of a deadlock: %s.", decision->message);
        course_stop(engine, decision->job, (Stop){REASON_STOPPED, SIGTERM}, message);
    }
}

bool engine_schedule(Engine *engine) {
    deadlines_enforce(engine);
    for (Decision decision; queue_decide(engine->queue, engine_now_ms(engine), &decision);)
        decision_follow(engine, &decision);
    daemons_dismiss(engine);
    QueueStatus status = queue_status(engine->queue);
    if (memcmp(&status, &engine->told, sizeof status) != 0)
        engine_emit(engine, (Event){EVENT_STATUS, .status = engine->told = status});
    while (engine->finished.length)
        job_finish(engine, g_queue_pop_head(&engine->finished));
    return !engine->jobs.length;
}

size_t engine_peek(const Engine *engine, const Task **tasks, size_t most) {
    g_autofree void **owners = g_new(void *, most);
    size_t count = queue_peek(engine->queue, owners, most);
    for (size_t i = 0; i < count; i++)
        tasks[i] = ((const TaskState *)owners[i])->task;
    return count;
}

GArray *engine_why(const Engine *engine, size_t most, Arena *arena) {
    GArray *waits = g_array_new(false, false, sizeof(Wait));
    for (const GList *link = engine->jobs.head; link; link = link->next) {
        const JobState *job = link->data;
        for (size_t place = 0; place < job->job->tasks->len && waits->len < most; place++) {
            const TaskState *state = &job->tasks[place];
            if (!state->request.owed)
                continue;
            GArray *hindrances = queue_why(engine->queue, &state->request, arena);
            Wait wait = {job->job, state->task, state->request.owed, .count = hindrances->len};
            wait.hindrances = arena_adopt(arena, g_array_free(hindrances, false));
            g_array_append_val(waits, wait);
        }
    }
    return waits;
}

void engine_cancel(Engine *engine, const char *cause) {
    g_autofree char *message = g_strdup_printf("did not run: %s.", cause);
    for (const GList *link = engine->jobs.head; link; link = link->next) {
        JobState *job = link->data;
        job->cancelled |= job->undecided > 0;
        course_halt(engine, job, VERDICT_NOT_RUN, message);
    }
}
