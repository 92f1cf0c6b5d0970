/* Records. */
#include "runner/store/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "conf/error.h"
#include "runner/store/run_folder.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

typedef struct {
    Record *record;
    const char *run;
    json_t *event;
    JobRecord *job;
    GHashTable *containers; /* of AttemptRecord, until each is released */
    GHashTable *retried;    /* of CopyRecord, by job, index and task */
    Amount held;
} Reading;

static const char *field_text(const Reading *reading, const char *key) {
    return json_string_value(json_object_get(reading->event, key)) ?: "";
}

static const char *field_copy(const Reading *reading, const char *key) {
    return arena_copy(reading->record->arena, field_text(reading, key));
}

static int64_t field_number(const Reading *reading, const char *key) {
    json_t *number = json_object_get(reading->event, key);
    return json_is_integer(number) ? json_integer_value(number) : UNKNOWN;
}

static Amount field_amount(const Reading *reading, const char *memory, const char *cores) {
    double millicores =
        json_number_value(json_object_get(reading->event, cores)) * MILLICORES_PER_CORE;
    return (Amount){field_number(reading, memory), (int64_t)(millicores + 0.5)};
}

/* An attempt that was to be retried is a failure, unless another follows. */
static Verdict field_verdict(const Reading *reading) {
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        if (g_str_equal(field_text(reading, "verdict"), VERDICT_NAMES[verdict]))
            return verdict;
    return VERDICT_FAILED;
}

static char *copy_key(const Reading *reading) {
    return g_strdup_printf("%" PRId64 " %" PRId64 " %s", field_number(reading, "job"),
                           field_number(reading, "index"), field_text(reading, "task"));
}

static void copy_free(void *copy) {
    g_ptr_array_unref(((CopyRecord *)copy)->attempts);
    g_free(copy);
}

static CopyRecord *copy_add(const Reading *reading, int64_t index) {
    const char *task = field_copy(reading, "task");
    int64_t count = field_number(reading, "count");
    CopyRecord *copy = g_new(CopyRecord, 1);
    *copy = (CopyRecord){
        reading->job, task,
        count > 1 ? arena_printf(reading->record->arena, "%s.%" PRId64, task, index) : task,
        index + 1 >= count, .attempts = g_ptr_array_new()};
    g_ptr_array_add(reading->job->copies, copy);
    return copy;
}

static void job_record_free(void *job) {
    g_ptr_array_unref(((JobRecord *)job)->copies);
    g_free(job);
}

static void submitted_read(Reading *reading) {
    JobRecord job = {
        field_copy(reading, "job_name"), field_copy(reading, "source"),
        field_copy(reading, "time"),     NULL,
        field_number(reading, "copies"), .copies = g_ptr_array_new_with_free_func(copy_free)};
    g_ptr_array_add(reading->record->jobs, g_memdup2(&job, sizeof job));
    reading->record->budget = field_amount(reading, "budget_memory_bytes", "budget_cores");
}

static void attempt_hold(Reading *reading, AttemptRecord *attempt, Amount amount) {
    reading->held.memory_bytes += amount.memory_bytes - attempt->held.memory_bytes;
    reading->held.millicores += amount.millicores - attempt->held.millicores;
    attempt->held = amount;
    Level level = {reading->record->elapsed_ms, reading->held};
    g_array_append_val(reading->record->levels, level);
}

static void allocated_read(Reading *reading) {
    g_autofree char *key = copy_key(reading);
    CopyRecord *copy = g_hash_table_lookup(reading->retried, key)
                           ?: copy_add(reading, field_number(reading, "index"));
    copy->verdict = VERDICT_FAILED;
    copy->message = arena_printf(reading->record->arena,
                                 "%s had not ended when the run's events stopped.", copy->name);
    AttemptRecord *attempt = g_new(AttemptRecord, 1);
    *attempt = (AttemptRecord){copy,
                               copy->verdict,
                               "unfinished",
                               copy->message,
                               .amount = field_amount(reading, "memory_bytes", "cores"),
                               .begin_ms = reading->record->elapsed_ms,
                               UNKNOWN,
                               UNKNOWN,
                               UNKNOWN,
                               UNKNOWN};
    g_ptr_array_add(reading->record->attempts, attempt);
    g_ptr_array_add(copy->attempts, attempt);
    g_hash_table_insert(reading->containers, g_strdup(field_text(reading, "container")), attempt);
    attempt_hold(reading, attempt, attempt->amount);
}

/* The folder is looked for in the run's own, which may have been moved since. */
static void exited_read(const Reading *reading, AttemptRecord *attempt) {
    CopyRecord *copy = (CopyRecord *)attempt->copy;
    const char *name = strrchr(field_text(reading, "dir"), '/');
    if (name)
        attempt->dir =
            arena_printf(reading->record->arena, "%s/" RUN_CONTAINERS "%s", reading->run, name);
    copy->verdict = attempt->verdict = field_verdict(reading);
    copy->message = attempt->message = field_copy(reading, "message");
    attempt->reason = field_copy(reading, "reason");
    attempt->wall_ms = field_number(reading, "wall_ms");
    attempt->cpu_ms = field_number(reading, "cpu_ms");
    attempt->peak_bytes = field_number(reading, "peak_memory_bytes");
    if (g_str_equal(field_text(reading, "verdict"), VERDICT_NAMES[VERDICT_RETRY]))
        g_hash_table_insert(reading->retried, copy_key(reading), copy);
}

static void omitted_read(const Reading *reading) {
    const char *message = field_copy(reading, "message");
    for (int64_t i = 0; i < MIN(field_number(reading, "copies"), CONTAINERS_PER_JOB_MAX); i++) {
        CopyRecord *copy = copy_add(reading, field_number(reading, "index") + i);
        copy->verdict = field_verdict(reading);
        copy->message = message;
    }
}

static void event_read(Reading *reading) {
    Record *record = reading->record;
    EventKind kind = 0;
    while (kind < EVENT_KINDS && !g_str_equal(field_text(reading, "event"), event_kind_name(kind)))
        kind++;
    record->elapsed_ms = MAX(record->elapsed_ms, field_number(reading, "elapsed_ms"));
    int64_t id = field_number(reading, "job");
    reading->job = id > 0 && id <= record->jobs->len ? record->jobs->pdata[id - 1] : NULL;
    const char *container = field_text(reading, "container");
    AttemptRecord *attempt = g_hash_table_lookup(reading->containers, container);
    if (kind == EVENT_SUBMITTED) {
        submitted_read(reading);
    } else if (reading->job && kind == EVENT_REFUSED) {
        reading->job->refusal = field_copy(reading, "message");
    } else if (reading->job && kind == EVENT_ALLOCATED) {
        allocated_read(reading);
    } else if (reading->job && kind == EVENT_OMITTED) {
        omitted_read(reading);
    } else if (reading->job && kind == EVENT_FINISHED) {
        reading->job->finished = true;
    } else if (attempt && kind == EVENT_RESIZED) {
        attempt_hold(reading, attempt, field_amount(reading, "memory_bytes", "cores"));
    } else if (attempt && kind == EVENT_EXITED) {
        exited_read(reading, attempt);
    } else if (attempt && kind == EVENT_RELEASED) {
        attempt->end_ms = record->elapsed_ms;
        attempt_hold(reading, attempt, (Amount){0});
        g_hash_table_remove(reading->containers, container);
    }
}

static bool events_read(Reading *reading, const char *path, GError **error) {
    g_autoptr(FILE) file = fopen(path, "re");
    if (!file)
        return error_set_errno(error, "cannot read %s", path);
    g_autofree char *line = NULL;
    size_t room = 0;
    ssize_t size = 0;
    for (int64_t number = 1; (size = getline(&line, &room, file)) > 0 && line[size - 1] == '\n';
         number++) {
        json_error_t fault;
        json_auto_t *event = reading->event = json_loadb(line, size, 0, &fault);
        if (!event)
            return error_set(error, "%s:%" PRId64 ": this event is damaged: %s", path, number,
                             fault.text);
        event_read(reading);
    }
    if (ferror(file))
        return error_set_errno(error, "cannot read %s", path);
    return reading->record->jobs->len || error_set(error, "%s has no job in it", path);
}

static Record *record_new(void) {
    Record record = {arena_new(), g_ptr_array_new_with_free_func(job_record_free),
                     g_ptr_array_new_with_free_func(g_free),
                     g_array_new(false, false, sizeof(Level))};
    return g_memdup2(&record, sizeof record);
}

Record *record_unfinished(const char *job_name, const char *refusal) {
    Record *record = record_new();
    JobRecord job = {arena_copy(record->arena, job_name), "", "", refusal,
                     .copies = g_ptr_array_new()};
    g_ptr_array_add(record->jobs, g_memdup2(&job, sizeof job));
    return record;
}

Record *record_read(const char *run, GError **error) {
    g_autoptr(Record) record = record_new();
    g_autoptr(GHashTable) containers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) retried = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *path = g_build_filename(run, RUN_EVENTS, NULL);
    Reading reading = {record, run, .containers = containers, .retried = retried};
    return run_folder_check(run, error) && events_read(&reading, path, error)
               ? g_steal_pointer(&record)
               : NULL;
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
