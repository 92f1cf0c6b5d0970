/* The SKERRY_* variables that an evaluator gets, and ${SKERRY_...} references to them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    VARIABLE_JOB,
    VARIABLE_TASK,
    VARIABLE_INDEX,
    VARIABLE_COUNT,
    VARIABLE_ATTEMPT,
    VARIABLE_CONTAINER,
    VARIABLE_NODE,
    VARIABLE_MEMORY_BYTES,
    VARIABLE_CORES,
    VARIABLE_RUN,
    VARIABLE_DIR,
    VARIABLE_JOB_DIR,
    VARIABLE_ITEM,
    VARIABLES,
} Variable;

extern const char *const VARIABLE_NAMES[VARIABLES];

/* `text` with each reference replaced by its value. Fails on one that has none. */
char *variable_expand(const char *text, const char *const values[VARIABLES], GError **error);

/* Whether `text` is a NAME=VALUE that a user may set. */
bool variable_check_assignment(const char *text, GError **error);
