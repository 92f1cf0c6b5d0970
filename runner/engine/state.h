/* What the parts of the engine share. Nothing outside them includes this. */
#pragma once

#include "runner/engine/agenda.h"
#include "runner/engine/engine.h"

typedef struct JobState JobState;

/* A copy that has had a container, and needs another. */
typedef struct {
    int64_t index;
    int64_t attempt;
    int64_t attempts;
    int64_t since_ms;
    bool blameless; /* it has not failed: it was preempted, or never launched */
} Retry;

/* A waiting copy is only a number, so a task of a million costs no more than a task of one. */
typedef struct {
    JobState *job;
    const Task *task;
    Request request;
    int64_t since_ms;
    int64_t next_index;
    int64_t undecided; /* copies without a verdict */
    int64_t ready;     /* copies that are ready, or have passed */
    int64_t withheld;  /* copies that are kept from the queue, while a service is down */
    Verdict worst;
    bool due;
    GQueue retries; /* of Retry */
    GQueue done;    /* of Retry, in a gang: what runs again if the gang does */
    GQueue parked;  /* of Allocation, in a gang: granted, but not yet due */
} TaskState;

struct JobState {
    const Job *job;
    int64_t id;
    QueueJob *queued;
    int64_t undecided;
    int64_t services; /* of those */
    bool has_workers;
    int64_t counts[VERDICTS];
    Agenda *agenda;
    GQueue running;      /* of Allocation: those that were launched */
    int64_t deadline_ms; /* set at its first start */
    bool halted;         /* nothing more of it starts */
    bool cancelled;
    bool yielding; /* it is a gang, and is being preempted */
    GList link;
    TaskState tasks[];
};

struct Engine {
    const Cluster *cluster;
    EngineRules rules;
    EngineHooks hooks;
    Queue *queue;
    GQueue jobs;      /* of JobState, until each finishes */
    GQueue timed;     /* those that have a deadline */
    GQueue finished;  /* those whose last event is still to come */
    GQueue lingering; /* of Allocation */
    int64_t events;
    int64_t containers;
    int64_t paused_ms;
    QueueStatus told; /* by the last status event */
};

static inline int64_t engine_now_ms(const Engine *engine) {
    return engine->hooks.clock_ms(engine->hooks.context);
}

static inline TaskState *allocation_task(const Allocation *allocation) {
    return allocation->grant->request->owner;
}

static inline size_t task_place(const TaskState *state) {
    return state - state->job->tasks;
}

void engine_emit(Engine *engine, Event event);

/* In course.c: what becomes of a job's tasks. */

void course_begin(Engine *engine, JobState *job);
void course_decide(Engine *engine, TaskState *state, Verdict verdict, int64_t copies);

/* Queues copies of a task that is due, unless a service that it is after is not ready. */
void course_submit(Engine *engine, TaskState *state, int64_t copies);

/* Due when one of the job's services has become ready, or has exited. */
void course_review(Engine *engine, JobState *job);

/* Queues or launches each task that has nothing left to wait for. Due after any verdict. */
void course_advance(Engine *engine, JobState *job);

/* Nothing more of it starts. What has not gets this verdict and message. */
void course_halt(Engine *engine, JobState *job, Verdict verdict, const char *message);

/* The same, with not_run, and what runs is stopped. */
void course_stop(Engine *engine, JobState *job, Stop stop, const char *message);

/* In attempt.c: the life of one container. */

void attempt_begin(Engine *engine, Grant *grant);
void attempt_launch(Engine *engine, Allocation *allocation);
void attempt_stop(const Engine *engine, Allocation *allocation, Stop stop);
void attempt_preempt(Engine *engine, Allocation *allocation);

/* Releases each container of the task's that was never launched. Their copies join `retries`. */
void attempts_unpark(Engine *engine, TaskState *state);
