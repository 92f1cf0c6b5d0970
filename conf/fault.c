/* A fault's keys. */
#include "conf/fault.h"

const Key FAULT_KEYS[] = {
    {"kill", 0, KEY_TEXT, offsetof(Fault, targets[ACTION_KILL]),
     .help = "TASK or TASK.INDEX, to get KILL"},
    {"pause", 0, KEY_TEXT, offsetof(Fault, targets[ACTION_PAUSE]),
     .help = "TASK or TASK.INDEX, to freeze"},
    {"preempt", 0, KEY_TEXT, offsetof(Fault, targets[ACTION_PREEMPT]),
     .help = "TASK or TASK.INDEX, to go back in the queue"},
    {"fail_node", 0, KEY_TEXT, offsetof(Fault, targets[ACTION_FAIL_NODE]),
     .help = "a node, whose evaluators die"},
    {"pause_node", 0, KEY_TEXT, offsetof(Fault, targets[ACTION_PAUSE_NODE]),
     .help = "a node, whose evaluators freeze"},
    {"name", 0, KEY_TEXT, offsetof(Fault, name), .help = "for tasks and faults to be after"},
    {"after", 0, KEY_TEXTS, offsetof(Fault, after), .help = "the tasks or faults to wait for"},
    {"at", 0, KEY_TIME, offsetof(Fault, at_ms), 0, YEAR_MS,
     .help = "how long after those, or after the job's first start"},
    {"for", 0, KEY_TIME, offsetof(Fault, for_ms), 1, YEAR_MS, .help = "when it is undone"},
    {0},
};

const char *action_name(Action action) {
    return FAULT_KEYS[action].name;
}

bool action_is_on_node(Action action) {
    return action >= ACTION_FAIL_NODE;
}

const char *fault_target(const Fault *fault) {
    return fault->targets[fault->action];
}

const char *fault_title(const Fault *fault, Arena *arena) {
    const char *deed =
        arena_printf(arena, "%s: %s", action_name(fault->action), fault_target(fault));
    return fault->name ? arena_printf(arena, "the fault %s (%s)", fault->name, deed)
                       : arena_printf(arena, "the fault \"%s\"", deed);
}

size_t target_split(const char *target, int64_t *index) {
    const char *dot = strrchr(target, '.');
    bool numbered = dot && g_ascii_isdigit(dot[1]) &&
                    g_ascii_string_to_signed(dot + 1, 10, 0, INT64_MAX, index, NULL);
    return numbered ? dot - target : 0;
}
