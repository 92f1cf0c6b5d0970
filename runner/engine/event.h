/* An event: one change of the engine's state. The record, the console and the exit status all come
 * from these. What one points to lasts only while it is being delivered. */
#pragma once

#include <jansson.h>

#include "conf/job.h"
#include "launch/message.h"
#include "sched/queue.h"

typedef enum {
    EVENT_SUBMITTED,
    EVENT_REFUSED,
    EVENT_ALLOCATED,
    EVENT_STARTED,
    EVENT_READY,
    EVENT_RESIZED,
    EVENT_EXITED,
    EVENT_RELEASED,
    EVENT_OMITTED,
    EVENT_STATUS,
    EVENT_FINISHED,
    EVENT_KINDS,
} EventKind;

const char *event_kind_name(EventKind kind);

/* What became of a copy. Each copy gets exactly one of those before VERDICTS. */
typedef enum {
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_SKIPPED,
    VERDICT_FLAKY, /* passed on a retry */
    VERDICT_NOT_RUN,
    VERDICTS,
    VERDICT_RETRY = VERDICTS, /* this attempt failed, and another follows */
} Verdict;

extern const char *const VERDICT_NAMES[];

/* As a sentence has it. */
const char *verdict_words(Verdict verdict);

typedef enum { RESULT_PASSED, RESULT_FAILED, RESULT_CANCELLED } Result;

extern const char *const RESULT_NAMES[];

/* What was really in force. */
typedef struct {
    Enforcer memory;
    Enforcer cores;
    bool seccomp;
    bool landlock;
} Enforced;

/* A container that was granted to one attempt of one copy. */
typedef struct {
    Arena *arena; /* lasts until it is released */
    const char *id;
    int64_t job_id;
    const Job *job;
    const Task *task;
    int64_t index;
    int64_t attempt;
    int64_t attempts; /* the most that this copy may have */
    const char *node;
    Amount amount;
    const char *dir;
    Enforced enforced;
    Amount lingering; /* what its daemons may keep, if it sets up a fixture */
    int64_t waited_ms;
    pid_t pid;
    void *holder; /* for whatever launched it */
    Grant *grant;
    GList link;
    bool launched;
    bool ready;
    bool stopped;
} Allocation;

typedef struct {
    EventKind kind;
    int64_t job_id;
    const Job *job;               /* NULL for a status */
    const Allocation *allocation; /* for a container's events */
    union {
        Amount budget;
        const GError *refusal; /* its code is a Refusal */
        struct {
            const Exit *exit;
            Verdict verdict;
        } exited;
        struct {
            const Task *task;
            int64_t index; /* of the first */
            int64_t copies;
            Verdict verdict;
            const char *message; /* continues a sentence that starts with the task's name */
            bool wholesale;      /* its whole job was stopped */
        } omitted;
        QueueStatus status;
        struct {
            Result result;
            const int64_t *counts; /* by Verdict */
        } finished;
    };
    int64_t seq;
    int64_t elapsed_ms;
} Event;

/* NAME, or NAME.INDEX if the task has several copies. It belongs to the allocation. */
const char *allocation_name(const Allocation *allocation);

/* `time_us` is counted from 1970. */
json_t *event_json(const Event *event, int64_t time_us);
