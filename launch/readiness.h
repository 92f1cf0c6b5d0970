/* Decides when an evaluator is ready: by its output, a port, a command and the time. Times are on
 * the container's clock. The caller starts the command, and reaps it. */
#pragma once

#include "launch/message.h"

typedef struct Readiness Readiness;

typedef enum {
    READINESS_PENDING,
    READINESS_PROBE, /* start its command, and then call readiness_probing */
    READINESS_MET,
    READINESS_LATE,
} ReadinessStep;

/* The check is borrowed. */
Readiness *readiness_new(const Check *check);
void readiness_free(Readiness *readiness);

void readiness_read(Readiness *readiness, int stream, const char *bytes, size_t size);

/* While the evaluator is frozen, only the timeout counts. */
ReadinessStep readiness_step(Readiness *readiness, int64_t now_ms, bool frozen);
int64_t readiness_due_ms(const Readiness *readiness);

/* Whether all was met that needs no more probes, for an evaluator that has ended. */
bool readiness_was_met(const Readiness *readiness);

/* Takes over `output`, the reading end of the command's pipe. */
void readiness_probing(Readiness *readiness, int output);
void readiness_probed(Readiness *readiness, int status, int64_t now_ms);

/* The command could not start, so it never will be ready. */
void readiness_give_up(Readiness *readiness, const GError *cause);

/* What was not met, and how its output ended: one or two sentences. */
const char *readiness_explain(const Readiness *readiness, Arena *arena);
