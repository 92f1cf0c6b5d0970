/* Skerry's commands, and the exit statuses that are its own. */
#pragma once

#include "conf/key.h"

enum {
    STATUS_FAILED = 1,
    STATUS_TIMEOUT = 124,
    STATUS_REFUSED = 125, /* or Skerry itself failed */
    STATUS_CANNOT_START = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128, /* plus the signal's number */
    STATUS_OUT_OF_MEMORY = 137,
};

typedef struct {
    const char *name;
    const char *summary;
    const char *usage;
    /* `words` starts with the command's name. Returns the exit status, with or without an error. */
    int (*main)(char **words, GError **error);
} Command;

extern const Command COMMAND_RUN, COMMAND_SUBMIT, COMMAND_SERVE, COMMAND_SHUTDOWN, COMMAND_WAIT,
    COMMAND_TOP, COMMAND_STATUS, COMMAND_WHY, COMMAND_LOGS, COMMAND_EVENTS, COMMAND_KILL,
    COMMAND_PAUSE, COMMAND_RESUME, COMMAND_CANCEL, COMMAND_NODE, COMMAND_SIMULATE, COMMAND_REPORT,
    COMMAND_DOCTOR, COMMAND_SCHEMA;

/* Those that Slurm starts, which no help lists. */
extern const Command COMMAND_SLURM_BATCH, COMMAND_SLURM_NODE;
