/* The SKERRY_* variables. */
#include "conf/variable.h"

#include "conf/error.h"

const char *const VARIABLE_NAMES[VARIABLES] = {
    [VARIABLE_JOB] = "SKERRY_JOB",         [VARIABLE_TASK] = "SKERRY_TASK",
    [VARIABLE_INDEX] = "SKERRY_INDEX",     [VARIABLE_COUNT] = "SKERRY_COUNT",
    [VARIABLE_ATTEMPT] = "SKERRY_ATTEMPT", [VARIABLE_CONTAINER] = "SKERRY_CONTAINER",
    [VARIABLE_NODE] = "SKERRY_NODE",       [VARIABLE_MEMORY_BYTES] = "SKERRY_MEMORY_BYTES",
    [VARIABLE_CORES] = "SKERRY_CORES",     [VARIABLE_RUN] = "SKERRY_RUN",
    [VARIABLE_DIR] = "SKERRY_DIR",         [VARIABLE_JOB_DIR] = "SKERRY_JOB_DIR",
    [VARIABLE_ITEM] = "SKERRY_ITEM",
};

/* VARIABLES if there is none of that name. */
static Variable variable_find(const char *name, size_t length) {
    Variable variable = 0;
    while (variable < VARIABLES && (strlen(VARIABLE_NAMES[variable]) != length ||
                                    strncmp(VARIABLE_NAMES[variable], name, length) != 0))
        variable++;
    return variable;
}

char *variable_expand(const char *text, const char *const values[VARIABLES], GError **error) {
    g_autoptr(GString) expanded = g_string_new(NULL);
    for (const char *start; (start = strstr(text, "${SKERRY_"));) {
        const char *name = start + 2;
        size_t length = strcspn(name, "}");
        Variable variable = name[length] ? variable_find(name, length) : VARIABLES;
        if (variable == VARIABLES || !values[variable]) {
            error_set(error, "%.*s is not a variable that this task gets", (int)length + 3, start);
            return NULL;
        }
        g_string_append_len(expanded, text, start - text);
        g_string_append(expanded, values[variable]);
        text = name + length + 1;
    }
    g_string_append(expanded, text);
    return g_string_free(g_steal_pointer(&expanded), false);
}

bool variable_check_assignment(const char *text, GError **error) {
    size_t length = strcspn(text, "=");
    if (!length || !text[length])
        return error_set(error, "\"%s\" is not of the form NAME=VALUE", text);
    if (variable_find(text, length) != VARIABLES)
        return error_set(error, "%.*s is set by Skerry; choose another name", (int)length, text);
    return true;
}

bool variable_check_references(const char *text, bool has_item, GError **error) {
    const char *values[VARIABLES];
    for (Variable variable = 0; variable < VARIABLES; variable++)
        values[variable] = variable != VARIABLE_ITEM || has_item ? "" : NULL;
    g_autofree char *expanded = variable_expand(text, values, error);
    return expanded;
}

Strings variables_set(Strings environment, const char *name, const char *value, Arena *arena) {
    const char *assignment = arena_adopt(arena, g_strconcat(name, "=", value, NULL));
    const char **list = (const char **)arena_append(arena, environment, NULL);
    size_t kept = 0;
    for (Strings old = environment; *old; old++)
        if (strncmp(*old, assignment, strlen(name) + 1) != 0)
            list[kept++] = *old;
    list[kept] = value ? assignment : NULL;
    list[kept + 1] = NULL;
    return list;
}
