/* Records. */
#include "runner/store/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "conf/error.h"
#include "runner/store/run_folder.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

struct Recorder {
    Record *record;
    const char *run;
    json_t *event;
    JobRecord *job;
    GHashTable *containers; /* of AttemptRecord, until each is released */
    GHashTable *retried;    /* of CopyRecord: those that may get another container */
    Amount held;
};

static const char *field_text(const Recorder *recorder, const char *key) {
    return json_string_value(json_object_get(recorder->event, key)) ?: "";
}

static const char *field_copy(const Recorder *recorder, const char *key) {
    return arena_copy(recorder->record->arena, field_text(recorder, key));
}

static int64_t field_number(const Recorder *recorder, const char *key) {
    json_t *number = json_object_get(recorder->event, key);
    return json_is_integer(number) ? json_integer_value(number) : UNKNOWN;
}

static Amount field_amount(const Recorder *recorder, const char *memory, const char *cores) {
    double millicores =
        json_number_value(json_object_get(recorder->event, cores)) * MILLICORES_PER_CORE;
    return (Amount){field_number(recorder, memory), (int64_t)(millicores + 0.5)};
}

/* An attempt that was to be retried is a failure, unless another follows. */
static Verdict field_verdict(const Recorder *recorder) {
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        if (g_str_equal(field_text(recorder, "verdict"), VERDICT_NAMES[verdict]))
            return verdict;
    return VERDICT_FAILED;
}

static char *copy_key(const Recorder *recorder) {
    return g_strdup_printf("%" PRId64 " %" PRId64 " %s", field_number(recorder, "job"),
                           field_number(recorder, "index"), field_text(recorder, "task"));
}

static void copy_free(void *copy) {
    g_ptr_array_unref(((CopyRecord *)copy)->attempts);
    g_free(copy);
}

static CopyRecord *copy_add(const Recorder *recorder, int64_t index) {
    const char *task = field_copy(recorder, "task");
    int64_t count = field_number(recorder, "count");
    CopyRecord *copy = g_new(CopyRecord, 1);
    *copy = (CopyRecord){
        recorder->job, task,
        count > 1 ? arena_printf(recorder->record->arena, "%s.%" PRId64, task, index) : task,
        index + 1 >= count, .attempts = g_ptr_array_new()};
    g_ptr_array_add(recorder->job->copies, copy);
    return copy;
}

static void job_record_free(void *job) {
    g_ptr_array_unref(((JobRecord *)job)->copies);
    g_free(job);
}

static void submitted_read(Recorder *recorder) {
    JobRecord job = {recorder->record->jobs->len,
                     field_copy(recorder, "job_name"),
                     field_copy(recorder, "source"),
                     field_copy(recorder, "time"),
                     NULL,
                     field_number(recorder, "copies"),
                     json_is_true(json_object_get(recorder->event, "gang")),
                     .copies = g_ptr_array_new_with_free_func(copy_free)};
    g_ptr_array_add(recorder->record->jobs, g_memdup2(&job, sizeof job));
    recorder->record->budget = field_amount(recorder, "budget_memory_bytes", "budget_cores");
}

static void attempt_hold(Recorder *recorder, AttemptRecord *attempt, Amount amount) {
    recorder->held.memory_bytes += amount.memory_bytes - attempt->held.memory_bytes;
    recorder->held.millicores += amount.millicores - attempt->held.millicores;
    attempt->held = amount;
    Level level = {recorder->record->elapsed_ms, recorder->held};
    g_array_append_val(recorder->record->levels, level);
}

static void allocated_read(Recorder *recorder) {
    g_autofree char *key = copy_key(recorder);
    CopyRecord *copy = g_hash_table_lookup(recorder->retried, key)
                           ?: copy_add(recorder, field_number(recorder, "index"));
    if (recorder->job->gang)
        g_hash_table_insert(recorder->retried, g_steal_pointer(&key), copy);
    copy->verdict = VERDICT_FAILED;
    copy->message = arena_printf(recorder->record->arena,
                                 "%s had not ended when the run's events stopped.", copy->name);
    AttemptRecord *attempt = g_new(AttemptRecord, 1);
    *attempt = (AttemptRecord){copy,
                               copy->verdict,
                               field_copy(recorder, "node"),
                               "unfinished",
                               copy->message,
                               .amount = field_amount(recorder, "memory_bytes", "cores"),
                               .begin_ms = recorder->record->elapsed_ms,
                               UNKNOWN,
                               UNKNOWN,
                               UNKNOWN,
                               UNKNOWN};
    g_ptr_array_add(recorder->record->attempts, attempt);
    g_ptr_array_add(copy->attempts, attempt);
    g_hash_table_insert(recorder->containers, g_strdup(field_text(recorder, "container")), attempt);
    attempt_hold(recorder, attempt, attempt->amount);
}

/* The folder is looked for in the run's own, which may have been moved since. */
static void exited_read(const Recorder *recorder, AttemptRecord *attempt) {
    CopyRecord *copy = (CopyRecord *)attempt->copy;
    const char *name = strrchr(field_text(recorder, "dir"), '/');
    if (name)
        attempt->dir =
            arena_printf(recorder->record->arena, "%s/" RUN_CONTAINERS "%s", recorder->run, name);
    copy->verdict = attempt->verdict = field_verdict(recorder);
    copy->message = attempt->message = field_copy(recorder, "message");
    attempt->reason = field_copy(recorder, "reason");
    if (g_str_equal(attempt->reason, REASON_NAMES[REASON_PREEMPTED]) &&
        g_str_equal(field_text(recorder, "verdict"), VERDICT_NAMES[VERDICT_RETRY]))
        attempt->verdict = VERDICT_RETRY;
    attempt->wall_ms = field_number(recorder, "wall_ms");
    attempt->cpu_ms = field_number(recorder, "cpu_ms");
    attempt->peak_bytes = field_number(recorder, "peak_memory_bytes");
    if (g_str_equal(field_text(recorder, "verdict"), VERDICT_NAMES[VERDICT_RETRY]))
        g_hash_table_insert(recorder->retried, copy_key(recorder), copy);
}

static void omitted_read(const Recorder *recorder) {
    const char *message = field_copy(recorder, "message");
    for (int64_t i = 0; i < MIN(field_number(recorder, "copies"), CONTAINERS_PER_JOB_MAX); i++) {
        g_autofree char *key = i ? NULL : copy_key(recorder);
        CopyRecord *copy = (key ? g_hash_table_lookup(recorder->retried, key) : NULL)
                               ?: copy_add(recorder, field_number(recorder, "index") + i);
        copy->verdict = field_verdict(recorder);
        copy->message = message;
    }
}

static void released_read(Recorder *recorder, AttemptRecord *attempt) {
    attempt->end_ms = recorder->record->elapsed_ms;
    if (!g_str_equal(field_text(recorder, "reason"), "exited")) {
        attempt->verdict = VERDICT_RETRY;
        attempt->reason = "never launched";
    }
    attempt_hold(recorder, attempt, (Amount){0});
    g_hash_table_remove(recorder->containers, field_text(recorder, "container"));
}

void recorder_add(Recorder *recorder, json_t *event) {
    recorder->event = event;
    Record *record = recorder->record;
    EventKind kind = 0;
    while (kind < EVENT_KINDS && !g_str_equal(field_text(recorder, "event"), event_kind_name(kind)))
        kind++;
    record->elapsed_ms = MAX(record->elapsed_ms, field_number(recorder, "elapsed_ms"));
    int64_t id = field_number(recorder, "job");
    recorder->job = id > 0 && id <= record->jobs->len ? record->jobs->pdata[id - 1] : NULL;
    const char *container = field_text(recorder, "container");
    AttemptRecord *attempt = g_hash_table_lookup(recorder->containers, container);
    if (kind == EVENT_SUBMITTED) {
        submitted_read(recorder);
    } else if (recorder->job && kind == EVENT_REFUSED) {
        recorder->job->refusal = field_copy(recorder, "message");
    } else if (recorder->job && kind == EVENT_ALLOCATED) {
        allocated_read(recorder);
    } else if (recorder->job && kind == EVENT_OMITTED) {
        omitted_read(recorder);
    } else if (recorder->job && kind == EVENT_FINISHED) {
        recorder->job->finished = true;
    } else if (attempt && kind == EVENT_RESIZED) {
        attempt_hold(recorder, attempt, field_amount(recorder, "memory_bytes", "cores"));
    } else if (attempt && kind == EVENT_EXITED) {
        exited_read(recorder, attempt);
    } else if (attempt && kind == EVENT_RELEASED) {
        released_read(recorder, attempt);
    }
}

static bool events_read(Recorder *recorder, const char *path, GError **error) {
    g_autoptr(FILE) file = fopen(path, "re");
    if (!file)
        return error_set_errno(error, "cannot read %s", path);
    g_autofree char *line = NULL;
    size_t room = 0;
    ssize_t size = 0;
    for (int64_t number = 1; (size = getline(&line, &room, file)) > 0 && line[size - 1] == '\n';
         number++) {
        json_error_t fault;
        json_auto_t *event = json_loadb(line, size, 0, &fault);
        if (!event)
            return error_set(error, "%s:%" PRId64 ": this event is damaged: %s", path, number,
                             fault.text);
        recorder_add(recorder, event);
    }
    if (ferror(file))
        return error_set_errno(error, "cannot read %s", path);
    return recorder->record->jobs->len || error_set(error, "%s has no job in it", path);
}

static Record *record_new(void) {
    Record record = {arena_new(), g_ptr_array_new_with_free_func(job_record_free),
                     g_ptr_array_new_with_free_func(g_free),
                     g_array_new(false, false, sizeof(Level))};
    return g_memdup2(&record, sizeof record);
}

Record *record_unfinished(const char *job_name, const char *refusal) {
    Record *record = record_new();
    JobRecord job = {0,       arena_copy(record->arena, job_name), "", "",
                     refusal, .copies = g_ptr_array_new()};
    g_ptr_array_add(record->jobs, g_memdup2(&job, sizeof job));
    return record;
}

Recorder *recorder_new(const char *run) {
    Recorder recorder = {record_new(), run,
                         .containers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                         .retried = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    recorder.record->simulated = !run;
    return g_memdup2(&recorder, sizeof recorder);
}

Record *recorder_finish(Recorder *recorder) {
    Record *record = recorder->record;
    g_hash_table_unref(recorder->containers);
    g_hash_table_unref(recorder->retried);
    g_free(recorder);
    return record;
}

Record *record_read(const char *run, GError **error) {
    g_autofree char *path = g_build_filename(run, RUN_EVENTS, NULL);
    Recorder *recorder = recorder_new(run);
    bool whole = run_folder_check(run, error) && events_read(recorder, path, error);
    g_autoptr(Record) record = recorder_finish(recorder);
    return whole ? g_steal_pointer(&record) : NULL;
}

void record_free(Record *record) {
    g_array_unref(record->levels);
    g_ptr_array_unref(record->attempts);
    g_ptr_array_unref(record->jobs);
    arena_free(record->arena);
    g_free(record);
}

char *job_record_problem(const JobRecord *job) {
    if (job->refusal)
        return g_strconcat("The job was refused: ", job->refusal, NULL);
    if (job->finished)
        return NULL;
    int64_t unstarted = job->submitted_copies - job->copies->len;
    if (unstarted <= 0)
        return g_strdup("The run was killed, or is still going.");
    return g_strdup_printf("The run was killed, or is still going: %" PRId64 " of %" PRId64
                           " copies had not started.",
                           unstarted, job->submitted_copies);
}

void job_record_count(const JobRecord *job, int64_t counts[VERDICTS]) {
    counts[VERDICT_NOT_RUN] += MAX(job->submitted_copies - job->copies->len, 0);
    for (size_t i = 0; i < job->copies->len; i++)
        counts[((const CopyRecord *)job->copies->pdata[i])->verdict]++;
}
