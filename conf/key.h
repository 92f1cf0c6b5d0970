/* A setting, declared as one row. Its flag, its checks, its default and its help all follow from
 * that row. A table of keys ends with an empty one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "conf/arena.h"

typedef enum {
    KEY_SWITCH, /* bool */
    KEY_SIZE,   /* int64_t, bytes */
    KEY_TIME,   /* int64_t, milliseconds */
    KEY_CORES,  /* int64_t, thousandths */
    KEY_COUNT,  /* int64_t */
    KEY_CHOICE, /* an enum: the place of the word in `choices` */
    KEY_TEXT,   /* const char *, as typed */
    KEY_PATH,   /* const char *, made absolute */
    KEY_PATHS,  /* Strings, made absolute; each use adds one */
    KEY_ENV,    /* Strings of NAME=VALUE; each use adds one */
} KeyType;

typedef struct {
    const char *name;
    char letter;
    KeyType type;
    size_t offset;
    int64_t least;
    int64_t most;
    Strings choices;
    const char *initial; /* the default, as a user would write it; NULL leaves the field zero */
    const char *help;
    const char *placeholder; /* what help calls the value, if not the type's own word */
} Key;

/* Where values are stored, and where relative paths start. */
typedef struct {
    Arena *arena;
    const char *folder;
} KeyScope;

/* Sets the key's field in `target`. The error is about the value: the caller names the place. */
bool key_set(const Key *key, void *target, const char *text, const KeyScope *scope, GError **error);

void keys_set_initial(const Key *keys, void *target);

/* The known word that `typed` is most likely a slip for, or NULL if none is close. */
const char *word_nearest(const char *typed, Strings known);
