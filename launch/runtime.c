/* Sizing runtimes. */
#include "launch/runtime.h"

#include <errno.h>

#include <inttypes.h>

#include "conf/error.h"
#include "conf/variable.h"
#include "launch/jvm.h"

/* A JVM was seen to use 46M beyond its heap. */
#define SLACK_LEAST_BYTES (64 * MIB)

const char *launch_variable(const Launch *launch, const char *name) {
    return g_environ_getenv((char **)launch->environment, name);
}

void launch_set_variable(Launch *launch, const char *name, const char *value, Arena *arena) {
    launch->environment = variables_set(launch->environment, name, value, arena);
}

int64_t launch_processors(const Launch *launch) {
    return (launch->limits.amount.millicores + MILLICORES_PER_CORE - 1) / MILLICORES_PER_CORE;
}

bool launch_choose_heap(Launch *launch, const char *setting, int64_t bytes, GError **error) {
    int64_t grant = launch->limits.amount.memory_bytes;
    if (bytes > grant) {
        error_set(error,
                  "asks for a heap of %s with %s, but its memory limit is %s. Lower the heap or "
                  "raise its memory.",
                  size_format_exact(bytes).text, setting, size_format_exact(grant).text);
        if (error)
            (*error)->code = ENOMEM;
        return false;
    }
    launch->heap_bytes = bytes;
    launch->heap_chosen = true;
    return true;
}

int64_t runtime_read_size(const char *text) {
    const char *unit = text + strspn(text, "0123456789");
    g_autofree char *size = g_strconcat(text, *unit ? "" : "B", NULL);
    int64_t bytes = 0;
    return size_parse(size, &bytes, NULL) ? bytes : 0;
}

static bool mono_size(Launch *launch, Arena *arena, GError **error) {
    const char *key = "max-heap-size=";
    const char *own = launch_variable(launch, "MONO_GC_PARAMS") ?: "";
    const char *chosen = strstr(own, key);
    if (chosen) {
        g_autofree char *size = g_strndup(chosen + strlen(key), strcspn(chosen, ",") - strlen(key));
        return launch_choose_heap(launch, "MONO_GC_PARAMS", runtime_read_size(size), error);
    }
    const char *settings =
        arena_printf(arena, "%s%" PRId64 "%s%s", key, launch->heap_bytes, *own ? "," : "", own);
    launch_set_variable(launch, "MONO_GC_PARAMS", settings, arena);
    return true;
}

/* .NET reads the heap's size as hexadecimal. */
static bool dotnet_size(Launch *launch, Arena *arena, GError **error) {
    const char *heap = "DOTNET_GCHeapHardLimit";
    const char *processors = "DOTNET_PROCESSOR_COUNT";
    if (!launch_variable(launch, processors))
        launch_set_variable(launch, processors, count_format(launch_processors(launch)).text,
                            arena);
    const char *chosen = launch_variable(launch, heap);
    if (chosen)
        return launch_choose_heap(launch, heap, g_ascii_strtoll(chosen, NULL, 16), error);
    launch_set_variable(launch, heap, arena_printf(arena, "0x%" PRIx64, launch->heap_bytes), arena);
    return true;
}

static const struct {
    const char *program;
    bool (*size)(Launch *launch, Arena *arena, GError **error);
    const char *signs[SIGNS];
} RUNTIMES[] = {
    [RUNTIME_NATIVE] = {NULL},
    [RUNTIME_JVM] = {"java",
                     jvm_size,
                     {"Terminating due to java.lang.OutOfMemoryError",
                      "\" java.lang.OutOfMemoryError: ", "OutOfMemoryError: Cannot reserve",
                      "OutOfMemoryError: unable to create", "OutOfMemoryError: Metaspace"}},
    [RUNTIME_MONO] = {"mono",
                      mono_size,
                      {"OutOfMemoryException", "Garbage collector could not allocate"}},
    [RUNTIME_DOTNET] = {"dotnet", dotnet_size, {"OutOfMemoryException", "Out of memory."}},
};

static Runtime program_runtime(const char *program) {
    const char *slash = strrchr(program, '/');
    for (Runtime runtime = RUNTIME_JVM; runtime < G_N_ELEMENTS(RUNTIMES); runtime++)
        if (g_str_equal(slash ? slash + 1 : program, RUNTIMES[runtime].program))
            return runtime;
    return RUNTIME_NATIVE;
}

Runtime runtime_find(const Task *task) {
    g_autofree char *program = task_program(task);
    return task->runtime == RUNTIME_AUTO ? program_runtime(program) : task->runtime;
}

Strings runtime_signs(Runtime runtime) {
    return RUNTIMES[runtime].signs;
}

bool runtime_size(Launch *launch, double heap_slack, Arena *arena, GError **error) {
    if (launch->runtime == RUNTIME_NATIVE)
        return true;
    int64_t grant = launch->limits.amount.memory_bytes;
    int64_t slack = MAX(SLACK_LEAST_BYTES, (int64_t)((double)grant * heap_slack));
    launch->heap_bytes = MAX((grant - MIN(slack, grant / 2)) / MIB, 1) * MIB;
    launch->scripted = program_runtime(launch->command[0]) != launch->runtime;
    return RUNTIMES[launch->runtime].size(launch, arena, error);
}
