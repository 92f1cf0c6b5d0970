/* Sets keys from a map in a file, as options set them from a command line. */
#pragma once

#include "conf/key.h"
#include "conf/value.h"

/* A key that the map lacks keeps its value. A list is replaced, but variables are added to. */
bool fields_read(const Key *keys, void *target, const Value *map, const KeyScope *scope,
                 GError **error);
