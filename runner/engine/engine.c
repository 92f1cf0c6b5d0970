/* The engine. */
#include "runner/engine/engine.h"

#include <inttypes.h>

typedef struct JobState JobState;

typedef struct {
    int64_t index;
    int64_t attempt;
} Retry;

/* A waiting copy is only a number, so a task of a million costs no more than a task of one. */
typedef struct {
    JobState *job;
    const Task *task;
    Request request;
    int64_t next_index;
    GQueue retries; /* of Retry */
} TaskState;

struct JobState {
    const Job *job;
    int64_t id;
    int64_t undecided; /* copies without a verdict */
    int64_t counts[VERDICTS];
    bool cancelled;
    TaskState tasks[];
};

struct Engine {
    const Cluster *cluster;
    int64_t most_containers;
    EngineHooks hooks;
    Queue *queue;
    GPtrArray *jobs; /* of JobState, until each finishes */
    int64_t events;
    int64_t containers;
    QueueStatus told; /* by the last status event */
};

Engine *engine_new(const Cluster *cluster, int64_t most_containers, const EngineHooks *hooks) {
    Engine *engine = g_new(Engine, 1);
    *engine = (Engine){cluster, most_containers, *hooks, queue_new(cluster),
                       g_ptr_array_new_with_free_func(g_free)};
    engine->told = queue_status(engine->queue);
    return engine;
}

void engine_free(Engine *engine) {
    g_ptr_array_unref(engine->jobs);
    queue_free(engine->queue);
    g_free(engine);
}

static int64_t engine_now_ms(const Engine *engine) {
    return engine->hooks.clock_ms(engine->hooks.context);
}

static void engine_emit(Engine *engine, Event event) {
    event.seq = ++engine->events;
    event.elapsed_ms = engine_now_ms(engine);
    if (event.allocation) {
        event.job_id = event.allocation->job_id;
        event.job = event.allocation->job;
    }
    engine->hooks.emit(engine->hooks.context, &event);
}

static void job_decide(JobState *job, Verdict verdict, int64_t copies) {
    job->counts[verdict] += copies;
    job->undecided -= copies;
}

static bool task_admit(const Engine *engine, const TaskState *state, GError **error) {
    Allocation sample = {
        .job = state->job->job, .task = state->task, .amount = state->request.each};
    return queue_admit(engine->queue, state->task->name, sample.amount, error) &&
           engine->hooks.admit(engine->hooks.context, &sample, error);
}

bool engine_submit(Engine *engine, const Job *job, int64_t id, GError **error) {
    size_t tasks = job->tasks->len;
    JobState *state = g_malloc0(sizeof(JobState) + tasks * sizeof(TaskState));
    *state = (JobState){job, id, job_count_copies(job)};
    g_ptr_array_add(engine->jobs, state);
    engine_emit(engine, (Event){EVENT_SUBMITTED, id, job});
    for (size_t i = 0; i < tasks; i++) {
        const Task *task = job_task(job, i);
        Request request = {&state->tasks[i], cluster_size_grant(engine->cluster, task->amount)};
        state->tasks[i] = (TaskState){state, task, request};
        if (!task_admit(engine, &state->tasks[i], error)) {
            engine_emit(engine, (Event){EVENT_REFUSED, id, job, .refusal = (*error)->message});
            job_decide(state, VERDICT_NOT_RUN, state->undecided);
            return false;
        }
    }
    int64_t now_ms = engine_now_ms(engine);
    for (size_t i = 0; i < tasks; i++)
        queue_submit(engine->queue, &state->tasks[i].request, job_task(job, i)->count, now_ms);
    return true;
}

static Allocation *allocation_new(Engine *engine, const Grant *grant) {
    TaskState *state = grant->request->owner;
    g_autofree Retry *retry = g_queue_pop_head(&state->retries);
    Arena *arena = arena_new();
    Allocation *allocation = arena_adopt(arena, g_new(Allocation, 1));
    *allocation = (Allocation){
        .arena = arena,
        .id = arena_printf(arena, "c%" PRId64, ++engine->containers),
        .job_id = state->job->id,
        .job = state->job->job,
        .task = state->task,
        .index = retry ? retry->index : state->next_index++,
        .attempt = retry ? retry->attempt : 1,
        .node = cluster_node(engine->cluster, grant->node)->name,
        .amount = grant->request->each,
        .grant = *grant,
    };
    return allocation;
}

static void engine_launch(Engine *engine, const Grant *grant) {
    Allocation *allocation = allocation_new(engine, grant);
    engine_emit(engine, (Event){EVENT_ALLOCATED, .allocation = allocation});
    g_autoptr(GError) error = NULL;
    if (engine->hooks.launch(engine->hooks.context, allocation, &error))
        return;
    Exit exit = exit_launch_failed(error, allocation->arena);
    engine_exited(engine, allocation, &exit);
}

static void job_finish(Engine *engine, const JobState *job) {
    bool failed = job->counts[VERDICT_FAILED] || job->counts[VERDICT_NOT_RUN];
    Result result = job->cancelled ? RESULT_CANCELLED : (failed ? RESULT_FAILED : RESULT_PASSED);
    engine_emit(engine,
                (Event){EVENT_FINISHED, job->id, job->job, .finished = {result, job->counts}});
}

bool engine_schedule(Engine *engine) {
    Grant grant;
    while (queue_status(engine->queue).allocated_containers < engine->most_containers &&
           queue_grant(engine->queue, engine_now_ms(engine), &grant))
        engine_launch(engine, &grant);
    QueueStatus status = queue_status(engine->queue);
    if (memcmp(&status, &engine->told, sizeof status) != 0)
        engine_emit(engine, (Event){EVENT_STATUS, .status = engine->told = status});
    for (unsigned i = engine->jobs->len; i--;) {
        const JobState *job = engine->jobs->pdata[i];
        if (job->undecided)
            continue;
        job_finish(engine, job);
        g_ptr_array_remove_index(engine->jobs, i);
    }
    return !engine->jobs->len;
}

void engine_started(Engine *engine, Allocation *allocation, pid_t pid, Enforced enforced) {
    allocation->enforced = enforced;
    engine_emit(engine, (Event){EVENT_STARTED, .allocation = allocation, .pid = pid});
    engine_emit(engine, (Event){EVENT_READY, .allocation = allocation, .pid = pid});
}

/* Only a pass makes up for a failed attempt: a skip on a retry leaves the copy failed. */
static Verdict attempt_judge(const JobState *job, const Allocation *allocation, const Exit *exit) {
    bool first = allocation->attempt == 1;
    if (exit->reason == REASON_EXIT && exit->exit_code == 0)
        return first ? VERDICT_PASSED : VERDICT_FLAKY;
    if (exit->reason == REASON_EXIT && exit->exit_code == allocation->task->skip_code)
        return first ? VERDICT_SKIPPED : VERDICT_FAILED;
    bool again = allocation->attempt <= allocation->task->retries && !exit->echo_closed &&
                 !exit->input_spent;
    return again && !job->cancelled ? VERDICT_RETRY : VERDICT_FAILED;
}

void engine_exited(Engine *engine, Allocation *allocation, const Exit *exit) {
    TaskState *state = allocation->grant.request->owner;
    Verdict verdict = attempt_judge(state->job, allocation, exit);
    engine_emit(engine, (Event){EVENT_EXITED, .allocation = allocation, .exited = {exit, verdict}});
    queue_release(engine->queue, &allocation->grant);
    engine_emit(engine, (Event){EVENT_RELEASED, .allocation = allocation});
    if (verdict == VERDICT_RETRY) {
        Retry retry = {allocation->index, allocation->attempt + 1};
        g_queue_push_tail(&state->retries, g_memdup2(&retry, sizeof retry));
        queue_submit(engine->queue, &state->request, 1, engine_now_ms(engine));
    } else {
        job_decide(state->job, verdict, 1);
    }
    arena_free(allocation->arena);
}

/* A copy that waits for a retry has run, and failed. */
static void task_cancel(Engine *engine, TaskState *state) {
    job_decide(state->job, VERDICT_FAILED, state->retries.length);
    job_decide(state->job, VERDICT_NOT_RUN, state->request.waiting - state->retries.length);
    g_queue_clear_full(&state->retries, g_free);
    if (state->request.waiting)
        queue_withdraw(engine->queue, &state->request);
}

void engine_cancel(Engine *engine) {
    for (size_t i = 0; i < engine->jobs->len; i++) {
        JobState *job = engine->jobs->pdata[i];
        job->cancelled = true;
        for (size_t task = 0; task < job->job->tasks->len; task++)
            task_cancel(engine, &job->tasks[task]);
    }
}
