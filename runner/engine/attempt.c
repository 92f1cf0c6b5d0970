/* An attempt: one container, from its grant to its release. */
#include <inttypes.h>
#include <signal.h>

#include "runner/engine/state.h"
#include "runner/engine/terms.h"

void attempt_launch(Engine *engine, Allocation *allocation) {
    JobState *job = allocation_task(allocation)->job;
    if (job->job->timeout_ms && job->deadline_ms == NEVER) {
        job->deadline_ms = engine_now_ms(engine) + job->job->timeout_ms;
        g_queue_push_tail(&engine->timed, job);
    }
    allocation->launched = true;
    g_queue_push_tail_link(&job->running, &allocation->link);
    g_autoptr(GError) error = NULL;
    if (engine->hooks.launch(engine->hooks.context, allocation, &error))
        return;
    Exit exit = exit_launch_failed(error, allocation->arena);
    engine_exited(engine, allocation, &exit);
}

void attempt_begin(Engine *engine, Grant *grant) {
    TaskState *state = grant->request->owner;
    g_autofree Retry *retry = g_queue_pop_head(&state->retries);
    Arena *arena = arena_new();
    Allocation *allocation = grant->owner = arena_adopt(arena, g_new(Allocation, 1));
    *allocation = (Allocation){
        .arena = arena,
        .id = arena_printf(arena, "c%" PRId64, ++engine->containers),
        .job_id = state->job->id,
        .job = state->job->job,
        .task = state->task,
        .index = retry ? retry->index : state->next_index++,
        .attempt = retry ? retry->attempt : 1,
        .attempts = retry ? retry->attempts : state->task->retries + 1,
        .node = grant->node_name,
        .amount = grant->amount,
        .waited_ms = engine_now_ms(engine) - (retry ? retry->since_ms : state->since_ms),
        .grant = grant,
        .link.data = allocation,
    };
    allocation->lingering = terms_lingering(allocation);
    engine_emit(engine, (Event){EVENT_ALLOCATED, .allocation = allocation});
    if (allocation->job->gang && !state->due)
        g_queue_push_tail_link(&state->parked, &allocation->link);
    else
        attempt_launch(engine, allocation);
}

/* `spared` attempts are added to those that the copy may have. */
static Retry *retry_new(const Engine *engine, const Allocation *allocation, bool spared) {
    Retry retry = {allocation->index, allocation->attempt + allocation->launched,
                   allocation->attempts + (spared && allocation->launched), engine_now_ms(engine)};
    return g_memdup2(&retry, sizeof retry);
}

static void allocation_free(Engine *engine, Allocation *allocation) {
    engine_emit(engine, (Event){EVENT_RELEASED, .allocation = allocation});
    arena_free(allocation->arena);
}

void attempts_unpark(Engine *engine, TaskState *state) {
    while (state->parked.length) {
        Allocation *allocation = g_queue_pop_head_link(&state->parked)->data;
        Retry *retry = retry_new(engine, allocation, true);
        retry->blameless = true;
        g_queue_push_tail(&state->retries, retry);
        queue_release(engine->queue, allocation->grant);
        allocation_free(engine, allocation);
    }
}

void attempt_stop(const Engine *engine, Allocation *allocation, Stop stop) {
    queue_leaving(engine->queue, allocation->grant);
    if (!allocation->stopped)
        engine->hooks.stop(engine->hooks.context, allocation, stop);
    allocation->stopped = true;
}

void attempt_preempt(Engine *engine, Allocation *allocation) {
    JobState *job = allocation_task(allocation)->job;
    if (allocation->launched)
        attempt_stop(engine, allocation, (Stop){REASON_PREEMPTED, SIGTERM});
    if (!job->job->gang || job->yielding)
        return;
    job->yielding = true;
    for (size_t place = 0; place < job->job->tasks->len; place++)
        attempts_unpark(engine, &job->tasks[place]);
    course_advance(engine, job);
}

void engine_started(Engine *engine, Allocation *allocation, pid_t pid, Enforced enforced) {
    allocation->enforced = enforced;
    allocation->pid = pid;
    engine_emit(engine, (Event){EVENT_STARTED, .allocation = allocation});
    if (!allocation->task->ready || !allocation->task->ready->after_ms)
        engine_ready(engine, allocation);
}

void engine_ready(Engine *engine, Allocation *allocation) {
    TaskState *state = allocation_task(allocation);
    allocation->ready = true;
    queue_ready(engine->queue, allocation->grant, engine_now_ms(engine));
    engine_emit(engine, (Event){EVENT_READY, .allocation = allocation});
    if (++state->ready < state->task->count || !(state->task->ready || state->task->service))
        return;
    agenda_conclude(state->job->agenda, task_place(state), VERDICT_PASSED);
    if (state->task->service)
        course_review(engine, state->job);
    course_advance(engine, state->job);
}

void engine_lingering(Engine *engine, Allocation *allocation, const Exit *exit) {
    TaskState *state = allocation_task(allocation);
    Verdict verdict = terms_judge(allocation, (Exit[]){*exit});
    if (verdict == VERDICT_FAILED) {
        attempt_stop(engine, allocation, (Stop){REASON_EXIT, SIGTERM});
        return;
    }
    allocation->amount = allocation->lingering;
    queue_linger(engine->queue, allocation->grant, allocation->amount);
    g_queue_push_tail(&engine->lingering, allocation);
    engine_emit(engine, (Event){EVENT_RESIZED, .allocation = allocation});
    agenda_conclude(state->job->agenda, task_place(state), verdict);
    course_advance(engine, state->job);
}

static bool request_grow(const Engine *engine, const Allocation *allocation, Exit *exit) {
    Request *request = allocation->grant->request;
    Amount before = request->each;
    int64_t bytes = terms_outgrown(engine->cluster, allocation, exit);
    request->each.memory_bytes = bytes;
    if (!bytes || !queue_admit(engine->queue, allocation_task(allocation)->job->queued, NULL)) {
        request->each = before;
        return false;
    }
    exit->message =
        arena_printf(allocation->arena,
                     "outgrew its share of %s, so it runs again with %s. Give it its "
                     "own memory to save that time.",
                     size_format(allocation->amount.memory_bytes).text, size_format(bytes).text);
    return true;
}

/* The attempt that is due after one that did not pass; or NULL. */
static Retry *retry_find(const Engine *engine, const Allocation *allocation, Exit *exit) {
    TaskState *state = allocation_task(allocation);
    if (state->job->halted || allocation->grant->lingers || exit->echo_closed || exit->input_spent)
        return NULL;
    bool preempted = exit->reason == REASON_PREEMPTED;
    bool outgrown = request_grow(engine, allocation, exit);
    if (!preempted && !outgrown && allocation->attempt == allocation->attempts)
        return NULL;
    Retry *retry = retry_new(engine, allocation, preempted || outgrown);
    retry->blameless = preempted;
    return retry;
}

static void failure_spread(Engine *engine, JobState *own, const char *name) {
    if (own->halted || (!engine->rules.fail_fast && own->job->on_failure != ON_FAILURE_STOP))
        return;
    g_autofree char *message = g_strdup_printf("did not run: %s failed.", name);
    for (const GList *link = engine->jobs.head; link; link = link->next)
        if (link->data == own || engine->rules.fail_fast)
            course_stop(engine, link->data, (Stop){REASON_PEER_FAILED, SIGTERM}, message);
}

/* A gang's member that runs again alone keeps its grant. */
void engine_exited(Engine *engine, Allocation *allocation, const Exit *exit) {
    TaskState *state = allocation_task(allocation);
    JobState *job = state->job;
    Grant *grant = allocation->grant;
    Exit told = *exit;
    Verdict verdict = terms_judge(allocation, &told);
    Retry *retry = verdict == VERDICT_FAILED ? retry_find(engine, allocation, &told) : NULL;
    verdict = retry ? VERDICT_RETRY : verdict;
    engine_emit(engine,
                (Event){EVENT_EXITED, .allocation = allocation, .exited = {&told, verdict}});
    g_queue_unlink(&job->running, &allocation->link);
    g_queue_remove(&engine->lingering, allocation);
    state->ready += (verdict == VERDICT_PASSED || verdict == VERDICT_FLAKY) - allocation->ready;
    bool stays = retry && job->job->gang && !grant->leaving;
    if (!stays)
        queue_release(engine->queue, grant);
    if (retry || job->job->gang)
        g_queue_push_tail(retry ? &state->retries : &state->done,
                          retry ?: retry_new(engine, allocation, true));
    g_autofree char *name =
        verdict == VERDICT_FAILED ? g_strdup(allocation_name(allocation)) : NULL;
    allocation_free(engine, allocation);
    if (stays)
        attempt_begin(engine, grant);
    else if (retry && !job->job->gang)
        course_submit(engine, state, 1);
    else if (!retry)
        course_decide(engine, state, verdict, 1);
    if (name)
        failure_spread(engine, job, name);
    if (state->task->service)
        course_review(engine, job);
    course_advance(engine, job);
}
