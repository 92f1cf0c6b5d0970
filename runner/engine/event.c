/* Events as JSON. */
#include "runner/engine/event.h"

#include <inttypes.h>

#include "conf/error.h"
#include "runner/report/text.h"

const char *const VERDICT_NAMES[] = {"passed", "failed", "skipped", "flaky", "not_run", "retry"};

const char *const RESULT_NAMES[] = {"passed", "failed", "cancelled"};

const char *const NODE_STATE_NAMES[] = {"up", "disabled", "lost", "removed"};

const char *const REFUSAL_NAMES[] = {"too-large",         "no-such-node",     "bad-class",
                                     "unknown-container", "already-launched", "expired",
                                     "not-allowed"};

bool refusal_set(GError **error, int refusal, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(error, "%s", message);
    (*error)->code = refusal;
    return false;
}

const char *verdict_words(Verdict verdict) {
    return verdict == VERDICT_NOT_RUN ? "not run" : VERDICT_NAMES[verdict];
}

char *allocation_name_new(const Allocation *allocation) {
    const Task *task = allocation->task;
    return task->count == 1 && !task->asked
               ? g_strdup(task->name)
               : g_strdup_printf("%s.%" PRId64, task->name, allocation->index);
}

const char *allocation_name(const Allocation *allocation) {
    return arena_adopt(allocation->arena, allocation_name_new(allocation));
}

static void put(json_t *object, const char *key, json_t *value) {
    json_object_set_new_nocheck(object, key, value);
}

static void put_number(json_t *object, const char *key, int64_t number) {
    put(object, key, number == UNKNOWN ? json_null() : json_integer(number));
}

static void put_text(json_t *object, const char *key, const char *text) {
    put(object, key, text_json(text));
}

static json_t *attributes_json(Strings attributes) {
    json_t *object = json_object();
    for (; attributes && *attributes; attributes++) {
        g_auto(GStrv) pair = g_strsplit(*attributes, "=", 2);
        if (!json_object_get(object, pair[0]))
            json_object_set_new(object, pair[0], json_array());
        json_array_append_new(json_object_get(object, pair[0]), text_json(pair[1]));
    }
    return object;
}

json_t *node_json(const Node *node, NodeState state) {
    json_t *object = json_object();
    json_t *resources = json_object();
    put_text(object, "node", node->name);
    put_text(object, "state", NODE_STATE_NAMES[state]);
    put_number(object, "memory_bytes", node->size.memory_bytes);
    put(object, "cores", cores_json(node->size.millicores));
    put_text(object, "rack", node->rack);
    put_text(object, "pool", node->pool ?: POOL_DEFAULT);
    put(object, "attributes", attributes_json(node->attributes));
    for (const Resource *resource = node->resources; resource && resource->name; resource++)
        put_number(resources, resource->name, resource->amount);
    put(object, "resources", resources);
    return object;
}

static void budget_put(json_t *object, const Event *event) {
    put_number(object, "budget_memory_bytes", event->budget.memory_bytes);
    put(object, "budget_cores", cores_json(event->budget.millicores));
}

static void submitted_put(json_t *object, const Event *event) {
    put_text(object, "class", event->job->class_name);
    put_text(object, "user", event->job->user);
    put(object, "gang", json_boolean(event->job->gang));
    put(object, "driver", json_boolean(event->job->has_driver));
    put_text(object, "source", event->job->source);
    put_number(object, "copies", job_count_copies(event->job));
    put_number(object, "retries", event->job->retries);
    if (event->job->served)
        put_text(object, "run", event->job->run);
    budget_put(object, event);
    if (event->nodes)
        put(object, "nodes", json_array());
    for (size_t i = 0; event->nodes && i < event->nodes->len; i++)
        json_array_append_new(json_object_get(object, "nodes"),
                              node_json(&g_array_index(event->nodes, Node, i), NODE_UP));
}

static void refused_put(json_t *object, const Event *event) {
    put_text(object, "reason", REFUSAL_NAMES[event->refusal->code]);
    put_text(object, "message", event->refusal->message);
}

static void resized_put(json_t *object, const Event *event) {
    put_number(object, "memory_bytes", event->allocation->amount.memory_bytes);
    put(object, "cores", cores_json(event->allocation->amount.millicores));
}

static void allocated_put(json_t *object, const Event *event) {
    resized_put(object, event);
    const Allocation *allocation = event->allocation;
    json_t *ports = json_object();
    for (size_t i = 0; i < strings_count(allocation->task->ports); i++)
        put_number(ports, allocation->task->ports[i], allocation->ports[i] ?: UNKNOWN);
    put(object, "ports", ports);
    put_number(object, "count", event->allocation->task->count);
}

char *omission_describe(const Event *event) {
    const Task *task = event->omitted.task;
    bool one = event->omitted.copies == 1 && task->count > 1;
    return g_strconcat(task->name, one ? "." : "",
                       one ? count_format(event->omitted.index).text : "", " ",
                       event->omitted.message, NULL);
}

static void omitted_put(json_t *object, const Event *event) {
    const Task *task = event->omitted.task;
    g_autofree char *message = omission_describe(event);
    put_text(object, "task", task->name);
    put_number(object, "index", event->omitted.index);
    put_number(object, "copies", event->omitted.copies);
    put_number(object, "count", task->count);
    put_text(object, "verdict", VERDICT_NAMES[event->omitted.verdict]);
    put_text(object, "message", message);
    put(object, "wholesale", json_boolean(event->omitted.wholesale));
}

static void started_put(json_t *object, const Event *event) {
    put_number(object, "pid", event->allocation->pid);
    put_text(object, "dir", event->allocation->dir);
}

static void ready_put(json_t *object, const Event *event) {
    put_number(object, "pid", event->allocation->pid);
}

static void exited_put(json_t *object, const Event *event) {
    const Allocation *allocation = event->allocation;
    const Enforced *enforced = &allocation->enforced;
    const Exit *exit = event->exited.exit;
    put_text(object, "reason", REASON_NAMES[exit->reason]);
    put_number(object, "exit_code", exit->exit_code);
    put_number(object, "signal", exit->signal);
    put_text(object, "message",
             arena_printf(allocation->arena, "%s %s", allocation_name(allocation),
                          exit->message ?: "exited with code 0."));
    put_number(object, "wall_ms", exit->wall_ms);
    put_number(object, "cpu_ms", exit->cpu_ms);
    put_number(object, "peak_memory_bytes", exit->peak_bytes);
    put_text(object, "dir", allocation->dir);
    put(object, "enforced",
        json_pack("{ss ss sb sb}", "memory", ENFORCER_NAMES[enforced->memory], "cores",
                  ENFORCER_NAMES[enforced->cores], "seccomp", enforced->seccomp, "landlock",
                  enforced->landlock));
    put_text(object, "verdict", VERDICT_NAMES[event->exited.verdict]);
    put(object, "spared", json_boolean(event->exited.spared));
    put_number(object, "dropped_bytes", exit->dropped_bytes);
    put_text(object, "log_error", exit->log_error);
    put_number(object, "attempts", allocation->attempts);
    put(object, "not_found", json_boolean(exit->not_found));
    put(object, "forks_refused", json_boolean(exit->forks_refused));
    put(object, "leaked", json_boolean(exit->leaked));
}

static void released_put(json_t *object, const Event *event) {
    const char *const reasons[] = {"exited", "released", "expired", "cancelled", "node-lost"};
    put_text(object, "reason", reasons[event->allocation->release]);
}

void status_fill(json_t *object, const QueueStatus *status) {
    bool idle = !status->outstanding_containers && !status->allocated_containers;
    put_text(object, "state", idle ? "idle" : "running");
    put_number(object, "outstanding_requests", status->outstanding_requests);
    put_number(object, "outstanding_containers", status->outstanding_containers);
    put_number(object, "allocated_containers", status->allocated_containers);
    put_number(object, "free_memory_bytes", MAX(status->free.memory_bytes, 0));
    put(object, "free_cores", cores_json(MAX(status->free.millicores, 0)));
}

static void status_put(json_t *object, const Event *event) {
    status_fill(object, &event->status);
}

static void counts_put(json_t *object, const int64_t *counts) {
    for (Verdict verdict = 0; verdict < VERDICTS; verdict++)
        put_number(object, VERDICT_NAMES[verdict], counts[verdict]);
}

static void finished_put(json_t *object, const Event *event) {
    put_text(object, "result", RESULT_NAMES[event->finished.result]);
    counts_put(object, event->finished.counts);
    put_text(object, "cause", event->finished.cause);
    put_text(object, "message", event->finished.message);
    put_text(object, "problem", event->finished.problem);
}

static void fault_put(json_t *object, const Event *event) {
    const Fault *fault = event->fault.fault;
    put_text(object, "name", fault->name);
    put_text(object, "action", action_name(fault->action));
    put_text(object, "target", fault_target(fault));
    put(object, "undone", json_boolean(event->fault.undone));
}

static void node_put(json_t *object, const Event *event) {
    json_object_update_new(object, node_json(event->node.spec, event->node.state));
    budget_put(object, event);
}

static void restarted_put(json_t *object, const Event *event) {
    put_text(object, "message", event->restarted.message);
    counts_put(object, event->restarted.counts);
}

static void warning_put(json_t *object, const Event *event) {
    put_text(object, "message", event->warning);
}

static const struct {
    const char *name;
    void (*put)(json_t *object, const Event *event);
} KINDS[] = {
    [EVENT_SUBMITTED] = {"submitted", submitted_put},
    [EVENT_REFUSED] = {"refused", refused_put},
    [EVENT_ALLOCATED] = {"allocated", allocated_put},
    [EVENT_STARTED] = {"started", started_put},
    [EVENT_READY] = {"ready", ready_put},
    [EVENT_EXITED] = {"exited", exited_put},
    [EVENT_RELEASED] = {"released", released_put},
    [EVENT_STATUS] = {"status", status_put},
    [EVENT_FINISHED] = {"finished", finished_put},
    [EVENT_RESIZED] = {"resized", resized_put},
    [EVENT_OMITTED] = {"omitted", omitted_put},
    [EVENT_FAULT] = {"fault", fault_put},
    [EVENT_NODE] = {"node", node_put},
    [EVENT_RESTARTED] = {"restarted", restarted_put},
    [EVENT_WARNING] = {"warning", warning_put},
};

EventKind event_kind_of(const json_t *event) {
    const char *name = json_string_value(json_object_get(event, "event"));
    EventKind kind = 0;
    while (kind < EVENT_KINDS && g_strcmp0(name, KINDS[kind].name) != 0)
        kind++;
    return kind;
}

static json_t *time_json(int64_t time_us) {
    struct tm date;
    gmtime_r(&(time_t){time_us / G_USEC_PER_SEC}, &date);
    char text[sizeof "2000-01-01T00:00:00.000Z"] = "";
    size_t length = strftime(text, sizeof text, "%FT%T", &date);
    g_snprintf(text + length, sizeof text - length, ".%03dZ",
               (int)(time_us % G_USEC_PER_SEC / G_TIME_SPAN_MILLISECOND));
    return json_string(text);
}

json_t *event_json(const Event *event, int64_t time_us) {
    json_t *object = json_object();
    put_number(object, "seq", event->seq);
    put(object, "time", time_json(time_us));
    put_number(object, "elapsed_ms", event->elapsed_ms);
    put_text(object, "event", KINDS[event->kind].name);
    if (event->job) {
        put_number(object, "job", event->job_id);
        put_text(object, "job_name", event->job->name);
    }
    if (event->allocation) {
        put_text(object, "container", event->allocation->id);
        put_text(object, "task", event->allocation->task->name);
        put_number(object, "index", event->allocation->index);
        put_number(object, "attempt", event->allocation->attempt);
        put_text(object, "node", event->allocation->node);
    }
    if (event->allocation && event->allocation->request)
        put_number(object, "request", event->allocation->request);
    KINDS[event->kind].put(object, event);
    return object;
}
