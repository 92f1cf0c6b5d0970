/* The engine. */
#include "runner/engine/engine.h"

#include <inttypes.h>
#include <signal.h>

#include "runner/engine/agenda.h"
#include "runner/engine/terms.h"

#define NEVER INT64_MAX

typedef struct JobState JobState;

typedef struct {
    int64_t index;
    int64_t attempt;
    int64_t attempts;
} Retry;

/* A waiting copy is only a number, so a task of a million costs no more than a task of one. */
typedef struct {
    JobState *job;
    const Task *task;
    Request request;
    int64_t next_index;
    int64_t undecided; /* copies without a verdict */
    Verdict worst;
    GQueue retries; /* of Retry */
} TaskState;

struct JobState {
    const Job *job;
    int64_t id;
    int64_t undecided;
    int64_t counts[VERDICTS];
    Agenda *agenda;
    int64_t deadline_ms; /* set at its first start */
    bool halted;         /* nothing more of it starts */
    bool cancelled;
    TaskState tasks[];
};

struct Engine {
    const Cluster *cluster;
    EngineRules rules;
    EngineHooks hooks;
    Queue *queue;
    GQueue jobs;     /* of JobState, until each finishes */
    GQueue finished; /* those whose last event is still to come */
    GQueue running;  /* of Allocation */
    int64_t events;
    int64_t containers;
    int64_t paused_ms;
    QueueStatus told; /* by the last status event */
};

Engine *engine_new(const Cluster *cluster, EngineRules rules, const EngineHooks *hooks) {
    Engine *engine = g_new(Engine, 1);
    *engine = (Engine){cluster, rules, *hooks, queue_new(cluster)};
    engine->told = queue_status(engine->queue);
    return engine;
}

static void job_state_free(void *job) {
    agenda_free(((JobState *)job)->agenda);
    g_free(job);
}

void engine_free(Engine *engine) {
    g_queue_clear(&engine->finished);
    g_queue_clear_full(&engine->jobs, job_state_free);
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

static TaskState *allocation_task(const Allocation *allocation) {
    return allocation->grant.request->owner;
}

static size_t task_place(const TaskState *state) {
    return state - state->job->tasks;
}

static void task_decide(Engine *engine, TaskState *state, Verdict verdict, int64_t copies) {
    JobState *job = state->job;
    if (!copies)
        return;
    job->counts[verdict] += copies;
    if (verdict != VERDICT_PASSED && verdict != VERDICT_FLAKY && state->worst != VERDICT_FAILED)
        state->worst = verdict;
    if (!(state->undecided -= copies))
        agenda_conclude(job->agenda, task_place(state), state->worst);
    if (!(job->undecided -= copies))
        g_queue_push_tail(&engine->finished, job);
}

/* Decides the copies that have not started. */
static void task_omit(Engine *engine, TaskState *state, Verdict verdict, const char *message) {
    int64_t copies = state->task->count - state->next_index;
    if (!copies)
        return;
    engine_emit(engine, (Event){EVENT_OMITTED, state->job->id, state->job->job,
                                .omitted = {state->task, state->next_index, copies, verdict,
                                            message, state->job->halted}});
    state->next_index += copies;
    task_decide(engine, state, verdict, copies);
}

/* Queues each task that has nothing left to wait for. */
static void job_advance(Engine *engine, JobState *job) {
    size_t place = 0;
    for (Obstacle obstacle; !job->halted && agenda_take_due(job->agenda, &place, &obstacle);) {
        TaskState *state = &job->tasks[place];
        if (state->task->test && state->task->test->disabled) {
            task_omit(engine, state, VERDICT_SKIPPED, "is disabled.");
        } else if (obstacle.task) {
            g_autofree char *message =
                g_strdup_printf("did not run: it needs %s, which %s.", obstacle.task->name,
                                obstacle.verdict == VERDICT_FAILED    ? "failed"
                                : obstacle.verdict == VERDICT_SKIPPED ? "was skipped"
                                                                      : "did not run");
            task_omit(engine, state, VERDICT_NOT_RUN, message);
        } else {
            queue_submit(engine->queue, &state->request, state->task->count, engine_now_ms(engine));
        }
    }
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
    *state = (JobState){job, id, job_count_copies(job), .agenda = agenda_new(job), NEVER};
    g_queue_push_tail(&engine->jobs, state);
    engine_emit(engine,
                (Event){EVENT_SUBMITTED, id, job, .budget = cluster_largest(engine->cluster)});
    for (size_t i = 0; i < tasks && !state->halted; i++) {
        const Task *task = job_task(job, i);
        state->tasks[i] = (TaskState){state, task, terms_request(engine->cluster, task),
                                      .undecided = task->count};
        state->tasks[i].request.owner = &state->tasks[i];
        state->tasks[i].request.order = id * CONTAINERS_PER_JOB_MAX + (int64_t)i;
        state->halted = !task_admit(engine, &state->tasks[i], error);
    }
    if (state->halted) {
        engine_emit(engine, (Event){EVENT_REFUSED, id, job, .refusal = (*error)->message});
        state->counts[VERDICT_NOT_RUN] = state->undecided;
        state->undecided = 0;
    }
    if (!state->undecided)
        g_queue_push_tail(&engine->finished, state);
    job_advance(engine, state);
    return !state->halted;
}

/* A copy that waits for a retry has run, and failed. */
static void job_halt(Engine *engine, JobState *job, const char *message) {
    if (job->halted)
        return;
    job->halted = true;
    for (size_t place = 0; place < job->job->tasks->len; place++) {
        TaskState *state = &job->tasks[place];
        queue_withdraw(engine->queue, &state->request);
        task_decide(engine, state, VERDICT_FAILED, state->retries.length);
        g_queue_clear_full(&state->retries, g_free);
        task_omit(engine, state, VERDICT_NOT_RUN, message);
    }
}

static void allocation_stop(const Engine *engine, Allocation *allocation, Stop stop) {
    if (!allocation->stopped)
        engine->hooks.stop(engine->hooks.context, allocation, stop);
    allocation->stopped = true;
}

static void job_stop(Engine *engine, JobState *job, Stop stop, const char *message) {
    job_halt(engine, job, message);
    for (const GList *link = engine->running.head; link; link = link->next)
        if (allocation_task(link->data)->job == job)
            allocation_stop(engine, link->data, stop);
}

static void failure_spread(Engine *engine, const Allocation *failed) {
    JobState *own = allocation_task(failed)->job;
    if (own->halted || (!engine->rules.fail_fast && own->job->on_failure != ON_FAILURE_STOP))
        return;
    g_autofree char *message = g_strdup_printf("did not run: %s failed.", allocation_name(failed));
    for (const GList *link = engine->jobs.head; link; link = link->next)
        if (link->data == own || engine->rules.fail_fast)
            job_stop(engine, link->data, (Stop){REASON_PEER_FAILED, SIGTERM}, message);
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
        .attempts = retry ? retry->attempts : state->task->retries + 1,
        .node = cluster_node(engine->cluster, grant->node)->name,
        .amount = grant->amount,
        .grant = *grant,
        .link.data = allocation,
    };
    allocation->lingering = terms_lingering(allocation);
    return allocation;
}

static void engine_launch(Engine *engine, const Grant *grant) {
    Allocation *allocation = allocation_new(engine, grant);
    JobState *job = allocation_task(allocation)->job;
    if (job->job->timeout_ms && job->deadline_ms == NEVER)
        job->deadline_ms = engine_now_ms(engine) + job->job->timeout_ms;
    g_queue_push_tail_link(&engine->running, &allocation->link);
    engine_emit(engine, (Event){EVENT_ALLOCATED, .allocation = allocation});
    g_autoptr(GError) error = NULL;
    if (engine->hooks.launch(engine->hooks.context, allocation, &error))
        return;
    Exit exit = exit_launch_failed(error, allocation->arena);
    engine_exited(engine, allocation, &exit);
}

static JobState *deadline_find_first(const Engine *engine) {
    JobState *first = NULL;
    for (const GList *link = engine->jobs.head; link; link = link->next) {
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
        job_stop(engine, job, (Stop){REASON_TIMEOUT, SIGTERM, job->job->timeout_ms}, message);
    }
}

void engine_pause(Engine *engine, bool paused) {
    int64_t now_ms = engine_now_ms(engine);
    for (const GList *link = engine->jobs.head; link && !paused; link = link->next) {
        JobState *job = link->data;
        if (job->deadline_ms != NEVER)
            job->deadline_ms += now_ms - engine->paused_ms;
    }
    engine->paused_ms = now_ms;
}

static void daemons_dismiss(const Engine *engine) {
    for (const GList *link = engine->running.head; link; link = link->next) {
        Allocation *allocation = link->data;
        const TaskState *state = allocation_task(allocation);
        if (allocation->grant.lingers && !agenda_is_needed(state->job->agenda, task_place(state)))
            allocation_stop(engine, allocation, (Stop){REASON_EXIT, SIGTERM});
    }
}

static void job_finish(Engine *engine, JobState *job) {
    bool failed = job->counts[VERDICT_FAILED] || job->counts[VERDICT_NOT_RUN];
    Result result = job->cancelled ? RESULT_CANCELLED : (failed ? RESULT_FAILED : RESULT_PASSED);
    engine_emit(engine,
                (Event){EVENT_FINISHED, job->id, job->job, .finished = {result, job->counts}});
    g_queue_remove(&engine->jobs, job);
    job_state_free(job);
}

bool engine_schedule(Engine *engine) {
    deadlines_enforce(engine);
    Grant grant;
    while (engine->running.length < engine->rules.most_containers &&
           queue_grant(engine->queue, engine_now_ms(engine), &grant))
        engine_launch(engine, &grant);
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

void engine_started(Engine *engine, Allocation *allocation, pid_t pid, Enforced enforced) {
    allocation->enforced = enforced;
    engine_emit(engine, (Event){EVENT_STARTED, .allocation = allocation, .pid = pid});
    engine_emit(engine, (Event){EVENT_READY, .allocation = allocation, .pid = pid});
}

void engine_lingering(Engine *engine, Allocation *allocation, const Exit *exit) {
    TaskState *state = allocation_task(allocation);
    Verdict verdict = terms_judge(allocation, (Exit[]){*exit});
    if (verdict == VERDICT_FAILED) {
        allocation_stop(engine, allocation, (Stop){REASON_EXIT, SIGTERM});
        return;
    }
    allocation->amount = allocation->lingering;
    queue_linger(engine->queue, &allocation->grant, allocation->amount);
    engine_emit(engine, (Event){EVENT_RESIZED, .allocation = allocation});
    agenda_conclude(state->job->agenda, task_place(state), verdict);
    job_advance(engine, state->job);
}

/* Queues another attempt, if one is due. */
static bool attempt_repeat(Engine *engine, const Allocation *allocation, Exit *exit) {
    TaskState *state = allocation_task(allocation);
    if (state->job->halted || allocation->grant.lingers || exit->echo_closed || exit->input_spent)
        return false;
    int64_t budget_bytes = cluster_largest(engine->cluster).memory_bytes;
    bool outgrown = terms_outgrown(allocation, exit, budget_bytes);
    Retry retry = {allocation->index, allocation->attempt + 1, allocation->attempts + outgrown};
    if (retry.attempt > retry.attempts)
        return false;
    if (outgrown)
        state->request.each.memory_bytes = budget_bytes;
    g_queue_push_tail(&state->retries, g_memdup2(&retry, sizeof retry));
    queue_submit(engine->queue, &state->request, 1, engine_now_ms(engine));
    return true;
}

void engine_exited(Engine *engine, Allocation *allocation, const Exit *exit) {
    TaskState *state = allocation_task(allocation);
    Exit told = *exit;
    Verdict verdict = terms_judge(allocation, &told);
    if (verdict == VERDICT_FAILED && attempt_repeat(engine, allocation, &told))
        verdict = VERDICT_RETRY;
    engine_emit(engine,
                (Event){EVENT_EXITED, .allocation = allocation, .exited = {&told, verdict}});
    g_queue_unlink(&engine->running, &allocation->link);
    queue_release(engine->queue, &allocation->grant);
    engine_emit(engine, (Event){EVENT_RELEASED, .allocation = allocation});
    if (verdict != VERDICT_RETRY)
        task_decide(engine, state, verdict, 1);
    if (verdict == VERDICT_FAILED)
        failure_spread(engine, allocation);
    job_advance(engine, state->job);
    arena_free(allocation->arena);
}

void engine_cancel(Engine *engine, const char *cause) {
    g_autofree char *message = g_strdup_printf("did not run: %s.", cause);
    for (const GList *link = engine->jobs.head; link; link = link->next) {
        JobState *job = link->data;
        job->cancelled |= job->undecided > 0;
        job_halt(engine, job, message);
    }
}
