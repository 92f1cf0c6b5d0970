/* Planning a launch. */
#include "runner/engine/plan.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "conf/variable.h"
#include "launch/runtime.h"
#include "runner/engine/words.h"
#include "runner/store/run_folder.h"

enum { DIR_NAME_MOST = 48 };

Isolation plan_isolation(const Job *job, const Task *task) {
    if (task->sandbox == SANDBOX_STRICT)
        return ISOLATION_STRICT;
    return job->network == NETWORK_PRIVATE ? ISOLATION_NETWORK : ISOLATION_NONE;
}

const char *plan_dir(const Plan *plan, const Allocation *allocation) {
    const char *name = allocation_name(allocation);
    g_autofree char *end = g_strdup(name + strlen(name) - MIN(strlen(name), DIR_NAME_MOST));
    g_strcanon(end, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-", '_');
    return arena_printf(allocation->arena, "%s/" RUN_CONTAINERS "/%s-%s", plan->run, allocation->id,
                        end);
}

static void variables_find(const Plan *plan, const Allocation *allocation,
                           const char *values[VARIABLES]) {
    Arena *arena = allocation->arena;
    values[VARIABLE_JOB] = arena_printf(arena, "%" PRId64, allocation->job_id);
    values[VARIABLE_TASK] = allocation->task->name;
    values[VARIABLE_INDEX] = arena_printf(arena, "%" PRId64, allocation->index);
    values[VARIABLE_COUNT] = arena_printf(arena, "%" PRId64, allocation->task->count);
    values[VARIABLE_ATTEMPT] = arena_printf(arena, "%" PRId64, allocation->attempt);
    values[VARIABLE_CONTAINER] = allocation->id;
    values[VARIABLE_NODE] = allocation->node;
    values[VARIABLE_MEMORY_BYTES] =
        arena_printf(arena, "%" PRId64, allocation->amount.memory_bytes);
    values[VARIABLE_CORES] = arena_copy(arena, cores_format(allocation->amount.millicores).text);
    values[VARIABLE_RUN] = plan->run;
    values[VARIABLE_DIR] = allocation->dir;
    values[VARIABLE_JOB_DIR] =
        arena_printf(arena, "%s/" RUN_JOBS "/%" PRId64, plan->run, allocation->job_id);
    values[VARIABLE_ITEM] = allocation->task->item;
}

/* CTest's tests share one temporary folder, and those that depend on each other may count on it. */
static const char *tmp_choose(const Plan *plan, const Allocation *allocation,
                              const Launch *launch) {
    const Test *test = allocation->task->test;
    if (!test || !test->linked)
        return launch->tmp;
    const char *shared =
        arena_printf(allocation->arena, "%s/j%" PRId64, plan->tmp, allocation->job_id);
    mkdir(shared, 0700);
    return shared;
}

static bool environment_make(const Plan *plan, const Allocation *allocation,
                             const char *const values[VARIABLES], Launch *launch, GError **error) {
    Arena *arena = allocation->arena;
    const Task *task = allocation->task;
    launch->environment = arena_append(arena, allocation->job->environment, plan->mark);
    for (Variable variable = 0; variable < VARIABLES; variable++)
        launch_set_variable(launch, VARIABLE_NAMES[variable], values[variable], arena);
    const char *tmp = tmp_choose(plan, allocation, launch);
    launch_set_variable(launch, "TMPDIR", tmp, arena);
    if (launch->isolation == ISOLATION_STRICT)
        launch->writable = arena_join(
            arena, task->writable,
            arena_append(arena,
                         (const char *[]){launch->dir, values[VARIABLE_JOB_DIR], launch->tmp, NULL},
                         tmp == launch->tmp ? NULL : tmp));
    if (g_strcmp0(launch->start, launch_variable(launch, "PWD")) != 0) {
        g_autofree char *real = realpath(launch->start, NULL);
        launch_set_variable(launch, "PWD", real ?: launch->start, arena);
    }
    for (Strings setting = arena_join(arena, task->shared_env, task->env); setting && *setting;
         setting++) {
        g_autofree char *name = g_strndup(*setting, strcspn(*setting, "="));
        g_autofree char *value = variable_expand(*setting + strlen(name) + 1, values, error);
        if (!value)
            return false;
        launch_set_variable(launch, name, value, arena);
    }
    return !task->test ||
           (launch->environment = test_environment(task->test, launch->environment, arena, error));
}

static void extras_add(const Plan *plan, const Allocation *allocation, Launch *launch) {
    const Task *task = allocation->task;
    if (launch->files)
        launch->unstaged =
            arena_append(allocation->arena, (const char *[]){plan->run, NULL}, plan->home);
    if (plan->spools && task->retries)
        launch->spool = arena_printf(allocation->arena, "%s/input", plan->tmp);
    if (task->seccomp)
        launch->profile.program = g_bytes_get_data(
            g_hash_table_lookup(plan->profiles, task->seccomp), &launch->profile.size);
    launch->memory_setting = task->memory_keyed ? "memory: " : "--memory ";
    if (task->test) {
        g_autofree char *pattern = g_regex_escape_string(task->name, -1);
        g_autofree char *quoted = g_shell_quote(arena_printf(allocation->arena, "^%s$", pattern));
        launch->memory_setting = arena_printf(allocation->arena, "--test-memory %s=", quoted);
        launch->drains = true;
        launch->required = task->test->required_files;
        memcpy(launch->patterns, task->test->patterns, sizeof launch->patterns);
    }
}

bool plan_launch(const Plan *plan, const Allocation *allocation, const Task *task, Launch *launch,
                 GError **error) {
    Arena *arena = allocation->arena;
    Strings files = arena_join(arena, task->shared_files, task->files);
    *launch = (Launch){
        .start = task->workdir ?: (files ? allocation->dir : allocation->job->folder),
        .folder = allocation->job->folder,
        .dir = allocation->dir,
        .tmp = arena_printf(arena, "%s/%s", plan->tmp ?: "", allocation->id),
        .files = files,
        .config = task->config,
        .junit = task->junit,
        .isolation = plan_isolation(allocation->job, task),
        .lingering = allocation->lingering,
        .limits = {allocation->amount, task->processes},
        .timeout_ms = task->timeout_ms,
        .grace_ms = task->grace_ms,
        .log_max_bytes = plan->log_max_bytes,
        .echo = {plan->echo[STREAM_STDOUT], plan->echo[STREAM_STDERR]},
        .runtime = runtime_find(task),
    };
    extras_add(plan, allocation, launch);
    const char *values[VARIABLES];
    variables_find(plan, allocation, values);
    return (launch->command = words_make(task, launch, values, arena, error)) &&
           environment_make(plan, allocation, values, launch, error) &&
           runtime_size(launch, (double)plan->heap_slack / 1000, arena, error);
}

bool plan_check(const Plan *plan, const Allocation *sample, GError **error) {
    if (runtime_find(sample->task) == RUNTIME_NATIVE || sample->task->test)
        return true;
    g_autoptr(Arena) arena = arena_new();
    Allocation allocation = *sample;
    allocation.arena = arena;
    allocation.id = allocation.node = allocation.dir = "";
    if (plan_launch(plan, &allocation, sample->task, &(Launch){0}, error))
        return true;
    g_prefix_error(error, "%s ", sample->task->name);
    return false;
}
