/* Workloads. */
#include "runner/commands/workload.h"

#include <sys/stat.h>

#include "conf/each.h"
#include "conf/error.h"
#include "conf/graph.h"
#include "conf/input.h"
#include "conf/variable.h"
#include "runner/engine/plan.h"
#include "runner/store/home.h"
#include "sandbox/profile.h"
#include "sandbox/view.h"

static bool paths_are_one_file(const char *input, const char *output) {
    struct stat one;
    struct stat other;
    return output && stat(g_str_equal(input, "-") ? "/dev/stdin" : input, &one) == 0 &&
           stat(output, &other) == 0 && S_ISREG(one.st_mode) && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

static bool input_protect(const RunOptions *options, const char *path, GError **error) {
    const char *const outputs[] = {options->events, options->reports.paths[REPORT_JUNIT],
                                   options->reports.paths[REPORT_HTML]};
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
        if (paths_are_one_file(path, outputs[i]))
            return error_set(error, "writing to %s would overwrite an input of this run",
                             outputs[i]);
    return true;
}

static char *input_take(const RunOptions *options, const char *path, GError **error) {
    return input_protect(options, path, error) ? input_read(path, error) : NULL;
}

static bool command_fill(Job *job, const RunOptions *options, GError **error) {
    Task model = options->model.task;
    job->name = model.name =
        model.name ?: arena_adopt(job->arena, g_path_get_basename(*model.command));
    g_autofree char *words = g_strjoinv(" ", (char **)model.command);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, words, -1);
    /* A command line may hold a secret, so only its digest is recorded. */
    job->source = arena_printf(job->arena, "%s#%.12s", job->folder, digest);
    if (!options->each)
        return g_array_append_val(job->tasks, model);
    g_autofree char *list = input_take(options, options->each, error);
    if (!list || each_add_tasks(job, &model, list, error))
        return list;
    g_prefix_error(error, "%s: ", input_name(options->each));
    return false;
}

static bool jobs_read(Workload *workload, const RunOptions *options, GError **error) {
    const Task *model = &options->model.task;
    for (Strings setting = model->env; setting && *setting; setting++)
        if (!variable_check_references(*setting, options->each, error))
            return false;
    for (Strings path = options->job_files; path && *path; path++) {
        g_autofree char *text = input_take(options, *path, error);
        if (!text || !job_file_parse(*path, text, &options->model, workload->jobs, error))
            return false;
    }
    if (options->job_files)
        return true;
    Job *job = job_new();
    job->network = options->model.network;
    g_ptr_array_add(workload->jobs, job);
    return task_check_files(model, error) && task_check_writable(model, error) &&
           (options->ctest.build
                ? ctest_fill(job, &options->ctest, *model, workload->notices, error)
                : command_fill(job, options, error));
}

static bool profile_load(const Workload *workload, const RunOptions *options, const char *path,
                         GError **error) {
    if (!path || g_hash_table_contains(workload->profiles, path))
        return true;
    g_autofree char *text = input_take(options, path, error);
    GBytes *program = text ? profile_compile(text, error) : NULL;
    if (program)
        g_hash_table_insert(workload->profiles, (char *)path, program);
    else if (text)
        g_prefix_error(error, "%s:", path);
    return program;
}

static bool paths_check(const RunOptions *options, const Task *task, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    for (Strings file = arena_join(arena, task->shared_files, task->files); file && *file; file++)
        if (!input_protect(options, *file, error))
            return false;
    for (Strings path = task->writable; task->sandbox == SANDBOX_STRICT && path && *path; path++)
        if (!view_check_writable(*path, error))
            return false;
    return true;
}

static bool needs_find(Workload *workload, const RunOptions *options, GError **error) {
    for (size_t i = 0; i < workload->jobs->len; i++) {
        const Job *job = workload->jobs->pdata[i];
        for (size_t place = 0; place < job->tasks->len; place++) {
            const Task *task = job_task(job, place);
            workload->isolations[plan_isolation(job, task)] = true;
            bool checked = place && task_shares_paths(task, task - 1);
            if (!profile_load(workload, options, task->seccomp, error) ||
                (!checked && !paths_check(options, task, error)))
                return false;
        }
    }
    return !options->model.task.writable || workload->isolations[ISOLATION_STRICT] ||
           error_set(error, "--writable does nothing without --sandbox strict");
}

static void jobs_order(Workload *workload, const RunOptions *options) {
    if (!options->each && options->model.task.command)
        return;
    g_autoptr(GError) error = NULL;
    /* One at a time, CTest keeps the order in which tests were added, and suites count on it. */
    if (!options->ctest.build || options->budget.millicores != MILLICORES_PER_CORE)
        workload->history = history_new(workload->home);
    if (workload->history && !history_load(workload->history, workload->jobs, &error))
        g_ptr_array_add(workload->notices, g_strdup(error->message));
    for (size_t i = 0; i < workload->jobs->len; i++)
        graph_sort(workload->jobs->pdata[i]);
}

Workload *workload_new(const RunOptions *options, GError **error) {
    g_autoptr(Workload) workload = g_new(Workload, 1);
    *workload = (Workload){g_ptr_array_new_with_free_func((GDestroyNotify)job_free),
                           .notices = g_ptr_array_new_with_free_func(g_free),
                           .profiles = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                                             (GDestroyNotify)g_bytes_unref)};
    if (!jobs_read(workload, options, error) || !(workload->home = home_open(error)) ||
        !choice_apply(&options->choice, workload->jobs, workload->home, error))
        return NULL;
    int64_t copies = job_count_copies(workload->jobs->pdata[0]);
    if (!copies)
        g_ptr_array_add(workload->notices, g_strdup("this shard has no tasks."));
    else if (!needs_find(workload, options, error))
        return NULL;
    workload->single = options->model.task.command && !options->each && copies == 1;
    jobs_order(workload, options);
    return g_steal_pointer(&workload);
}

void workload_free(Workload *workload) {
    g_clear_pointer(&workload->history, history_free);
    g_hash_table_unref(workload->profiles);
    g_ptr_array_unref(workload->notices);
    g_ptr_array_unref(workload->jobs);
    g_free(workload->home);
    g_free(workload);
}

Cluster *workload_fit(const Workload *workload, Amount budget) {
    Cluster *cluster = cluster_new(budget);
    if (workload->single) {
        Amount *asked = &job_task(workload->jobs->pdata[0], 0)->amount;
        Amount all = cluster_largest(cluster);
        *asked =
            (Amount){asked->memory_bytes ?: all.memory_bytes, asked->millicores ?: all.millicores};
    }
    return cluster;
}
