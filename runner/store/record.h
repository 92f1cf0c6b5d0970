/* A run, as read back from its events. Reports are made from this alone, so one that is made later
 * is the same as one made at the time. */
#pragma once

#include "runner/engine/event.h"

typedef struct JobRecord JobRecord;
typedef struct CopyRecord CopyRecord;

/* A figure that was not measured is UNKNOWN. */
typedef struct {
    const CopyRecord *copy;
    Verdict verdict; /* VERDICT_RETRY if it was preempted, or never launched */
    const char *node;
    const char *reason; /* "unfinished" if the events stop before its exit */
    const char *message;
    const char *dir; /* NULL if it has none */
    Amount amount;
    Amount held; /* at present: less than its amount if it lingers, and nothing once released */
    int64_t begin_ms;
    int64_t end_ms;
    int64_t wall_ms;
    int64_t cpu_ms;
    int64_t peak_bytes;
} AttemptRecord;

struct CopyRecord {
    const JobRecord *job;
    const char *task;
    const char *name;
    bool last; /* of its task's copies */
    Verdict verdict;
    const char *message;
    GPtrArray *attempts; /* of AttemptRecord */
};

struct JobRecord {
    size_t place;
    const char *name;
    const char *source;
    const char *time;
    const char *refusal; /* or NULL */
    int64_t submitted_copies;
    bool gang;
    bool finished;
    GPtrArray *copies; /* of CopyRecord: those that the events name */
};

/* What all containers together held from this moment on. */
typedef struct {
    int64_t ms;
    Amount held;
} Level;

typedef struct {
    Arena *arena;
    GPtrArray *jobs;     /* of JobRecord */
    GPtrArray *attempts; /* of AttemptRecord, in the order of their grants */
    GArray *levels;      /* of Level */
    Amount budget;
    int64_t elapsed_ms;
    bool simulated;
} Record;

/* Makes a record from events, one by one. `run` is its folder; NULL for a simulation. */
typedef struct Recorder Recorder;

Recorder *recorder_new(const char *run);
void recorder_add(Recorder *recorder, json_t *event);

/* Frees the recorder. */
Record *recorder_finish(Recorder *recorder);

/* The run may be live, or may have been killed: a last line that is cut short is left out. */
Record *record_read(const char *run, GError **error);
/* A record of a job of which nothing is known yet, but its refusal if it has one. */
Record *record_unfinished(const char *job_name, const char *refusal);

void record_free(Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_free)

/* Why the job is not green even if the copies that it names are; or NULL. */
char *job_record_problem(const JobRecord *job);

/* Adds its copies to `counts`. Those that the events don't name are not run. */
void job_record_count(const JobRecord *job, int64_t counts[VERDICTS]);
