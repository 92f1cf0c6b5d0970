/* Planning a launch. */
#include "runner/engine/plan.h"

#include <inttypes.h>

#include "conf/variable.h"
#include "launch/runtime.h"
#include "runner/store/run_folder.h"

enum { DIR_NAME_MOST = 48 };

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

static bool environment_make(const Plan *plan, const Allocation *allocation, Launch *launch,
                             GError **error) {
    Arena *arena = allocation->arena;
    const char *values[VARIABLES];
    variables_find(plan, allocation, values);
    launch->environment = arena_append(arena, allocation->job->environment, plan->mark);
    for (Variable variable = 0; variable < VARIABLES; variable++)
        launch_set_variable(launch, VARIABLE_NAMES[variable], values[variable], arena);
    launch_set_variable(launch, "TMPDIR", launch->tmp, arena);
    if (launch->start != launch->folder) {
        g_autofree char *real = realpath(launch->start, NULL);
        launch_set_variable(launch, "PWD", real ?: launch->start, arena);
    }
    for (Strings setting = allocation->task->env; setting && *setting; setting++) {
        g_autofree char *name = g_strndup(*setting, strcspn(*setting, "="));
        g_autofree char *value = variable_expand(*setting + strlen(name) + 1, values, error);
        if (!value)
            return false;
        launch_set_variable(launch, name, value, arena);
    }
    return true;
}

bool plan_launch(const Plan *plan, const Allocation *allocation, Launch *launch, GError **error) {
    const Task *task = allocation->task;
    *launch = (Launch){
        .command = task->command,
        .start = task->workdir ?: (task->files ? allocation->dir : allocation->job->folder),
        .folder = allocation->job->folder,
        .unstaged = task->files ? arena_append(allocation->arena, (const char *[]){plan->run, NULL},
                                               plan->home)
                                : NULL,
        .dir = allocation->dir,
        .tmp = arena_printf(allocation->arena, "%s/%s", plan->tmp, allocation->id),
        .files = task->files,
        .spool = plan->spools && task->retries
                     ? arena_printf(allocation->arena, "%s/input", plan->tmp)
                     : NULL,
        .limits = {allocation->amount, task->processes},
        .timeout_ms = task->timeout_ms,
        .grace_ms = task->grace_ms,
        .log_max_bytes = plan->log_max_bytes,
        .echo = {plan->echo[STREAM_STDOUT], plan->echo[STREAM_STDERR]},
        .runtime = runtime_find(task),
    };
    return environment_make(plan, allocation, launch, error) &&
           runtime_size(launch, plan->heap_slack, allocation->arena, error);
}

bool plan_check(const Plan *plan, const Allocation *sample, GError **error) {
    if (runtime_find(sample->task) == RUNTIME_NATIVE)
        return true;
    g_autoptr(Arena) arena = arena_new();
    Allocation allocation = *sample;
    allocation.arena = arena;
    allocation.id = allocation.node = allocation.dir = "";
    if (plan_launch(plan, &allocation, &(Launch){0}, error))
        return true;
    g_prefix_error(error, "%s ", sample->task->name);
    return false;
}
