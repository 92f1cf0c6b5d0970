/* Sets keys from a map in a file, as options set them from a command line. */
#pragma once

#include "conf/task.h"
#include "conf/value.h"

/* A key that the map lacks keeps its value. A list is replaced, but variables are added to. */
bool fields_read(const Key *keys, void *target, const Value *map, const KeyScope *scope,
                 GError **error);

/* The same for a task, which may have inherited what to run. */
bool fields_read_task(Task *task, const Value *map, const KeyScope *scope, GError **error);
