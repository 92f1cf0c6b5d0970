/* The course of a job: which of its tasks are due, and the verdicts of those that never run. */
#include <signal.h>

#include "runner/engine/state.h"

void course_decide(Engine *engine, TaskState *state, Verdict verdict, int64_t copies) {
    JobState *job = state->job;
    if (!copies)
        return;
    job->counts[verdict] += copies;
    job->services -= state->task->service ? copies : 0;
    if (verdict != VERDICT_PASSED && verdict != VERDICT_FLAKY && state->worst != VERDICT_FAILED)
        state->worst = verdict;
    state->request.count = state->undecided -= copies;
    if (!state->undecided)
        agenda_conclude(job->agenda, task_place(state), state->worst);
    if (!(job->undecided -= copies))
        g_queue_push_tail(&engine->finished, job);
}

static void copies_omit(Engine *engine, TaskState *state, int64_t index, int64_t copies,
                        Verdict verdict, const char *message) {
    if (copies)
        engine_emit(engine, (Event){EVENT_OMITTED, state->job->id, state->job->job,
                                    .omitted = {state->task, index, copies, verdict, message,
                                                state->job->halted}});
    course_decide(engine, state, verdict, copies);
}

/* Decides the copies that are not running. One that waits for a retry has run, and failed. */
static void task_omit(Engine *engine, TaskState *state, Verdict verdict, const char *message) {
    attempts_unpark(engine, state);
    for (Retry *retry; (retry = g_queue_pop_head(&state->retries));) {
        if (retry->blameless)
            copies_omit(engine, state, retry->index, 1, verdict, message);
        else
            course_decide(engine, state, VERDICT_FAILED, 1);
        g_queue_push_tail(&state->done, retry);
    }
    int64_t first = state->next_index;
    state->next_index = state->task->count;
    copies_omit(engine, state, first, state->task->count - first, verdict, message);
}

/* A service that it is after, and that is not ready; or NULL. */
static const TaskState *service_find_down(const TaskState *state) {
    EDGES_FOR_EACH (edge, state->task) {
        const TaskState *other = &state->job->tasks[edge->task];
        if (other->task->service && other->ready < other->task->count)
            return other;
    }
    return NULL;
}

void course_submit(Engine *engine, TaskState *state, int64_t copies) {
    const TaskState *down = state->job->job->gang ? NULL : service_find_down(state);
    state->withheld += copies;
    if (down && down->undecided == down->task->count)
        return;
    g_autofree char *message =
        down ? g_strdup_printf("did not run: it needs %s, which failed.", down->task->name) : NULL;
    if (down)
        task_omit(engine, state, VERDICT_NOT_RUN, message);
    else
        queue_submit(engine->queue, &state->request, state->withheld);
    state->withheld = 0;
}

void course_review(Engine *engine, JobState *job) {
    for (size_t place = 0; !job->halted && !job->job->gang && place < job->job->tasks->len;
         place++) {
        TaskState *state = &job->tasks[place];
        int64_t copies =
            service_find_down(state) ? queue_retract(engine->queue, &state->request) : 0;
        if (copies || state->withheld)
            course_submit(engine, state, copies);
    }
}

static void task_submit(Engine *engine, TaskState *state) {
    state->since_ms = engine_now_ms(engine);
    course_submit(engine, state, state->task->count);
}

static void task_start(Engine *engine, TaskState *state, Obstacle obstacle) {
    if (state->task->test && state->task->test->disabled) {
        task_omit(engine, state, VERDICT_SKIPPED, "is disabled.");
    } else if (obstacle.task) {
        g_autofree char *message =
            g_strdup_printf("did not run: it needs %s, which %s.", obstacle.task->name,
                            obstacle.verdict == VERDICT_FAILED    ? "failed"
                            : obstacle.verdict == VERDICT_SKIPPED ? "was skipped"
                                                                  : "did not run");
        task_omit(engine, state, VERDICT_NOT_RUN, message);
    } else if (!state->job->job->gang) {
        task_submit(engine, state);
    } else {
        state->due = true;
        while (state->parked.length)
            attempt_launch(engine, g_queue_pop_head_link(&state->parked)->data);
    }
}

/* A gang asks for all of its containers at once, and `after` only delays their starts. */
void course_begin(Engine *engine, JobState *job) {
    job->agenda = agenda_new(job->job);
    job->undecided = job->services = 0;
    memset(job->counts, 0, sizeof job->counts);
    for (size_t place = 0; place < job->job->tasks->len; place++) {
        TaskState *state = &job->tasks[place];
        job->undecided += state->request.count = state->undecided = state->task->count;
        job->services += state->task->service ? state->task->count : 0;
        state->worst = VERDICT_PASSED;
        state->ready = state->due = false;
        if (job->job->gang)
            task_submit(engine, state);
    }
}

static int retry_compare(const void *one, const void *other, void *nothing) {
    (void)nothing;
    return (int)(((const Retry *)one)->index - ((const Retry *)other)->index);
}

/* The members that had ended run again too. */
static void gang_requeue(Engine *engine, JobState *job) {
    for (size_t place = 0; place < job->job->tasks->len; place++) {
        TaskState *state = &job->tasks[place];
        while (state->done.length)
            g_queue_push_tail_link(&state->retries, g_queue_pop_head_link(&state->done));
        g_queue_sort(&state->retries, retry_compare, NULL);
        for (const GList *link = state->retries.head; link; link = link->next) {
            ((Retry *)link->data)->since_ms = engine_now_ms(engine);
            ((Retry *)link->data)->blameless = true;
        }
    }
    agenda_free(job->agenda);
    job->yielding = false;
    course_begin(engine, job);
}

static void running_stop(const Engine *engine, const JobState *job, Stop stop) {
    for (const GList *link = job->running.head; link; link = link->next)
        attempt_stop(engine, link->data, stop);
}

void course_advance(Engine *engine, JobState *job) {
    if (job->yielding && !job->running.length && !job->halted && job->undecided)
        gang_requeue(engine, job);
    size_t place = 0;
    for (Obstacle obstacle;
         !job->halted && !job->yielding && agenda_take_due(job->agenda, &place, &obstacle);)
        task_start(engine, &job->tasks[place], obstacle);
    if (!job->halted && job->has_workers && job->services && job->services == job->undecided) {
        course_halt(engine, job, VERDICT_SKIPPED, "was not needed.");
        running_stop(engine, job, (Stop){REASON_STOPPED, SIGTERM});
    }
}

void course_halt(Engine *engine, JobState *job, Verdict verdict, const char *message) {
    if (job->halted)
        return;
    job->halted = true;
    queue_withdraw(engine->queue, job->queued);
    for (size_t place = 0; place < job->job->tasks->len; place++)
        task_omit(engine, &job->tasks[place], verdict, message);
}

void course_stop(Engine *engine, JobState *job, Stop stop, const char *message) {
    course_halt(engine, job, VERDICT_NOT_RUN, message);
    running_stop(engine, job, stop);
}
