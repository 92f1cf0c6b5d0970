/* Reads a command's options, and prints its help, from tables of keys. */
#pragma once

#include "runner/commands/command.h"

/* A list of these ends with an empty one. */
typedef struct {
    const char *title; /* NULL continues the group before */
    const Key *keys;
    void *target;
    GPtrArray *given; /* gets each Key that is used, and then its text; may be NULL */
} OptionGroup;

/* Returns the words that follow the options. Returns NULL with an error, or without one if help was
 * asked for and has been printed. */
char **options_parse(const Command *command, const OptionGroup *groups, char **words,
                     const KeyScope *scope, GError **error);

/* The same for a command that runs nothing, whose options may also follow its other words. `most`
 * of those are allowed. */
Strings options_parse_mixed(const Command *command, const OptionGroup *groups, char **words,
                            size_t most, Arena *arena, GError **error);
