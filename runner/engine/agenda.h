/* Tracks which of a job's steps are due, because all that they wait for has ended. A step is a task
 * or a fault, and is named by its place in the job. */
#pragma once

#include "runner/engine/event.h"

typedef struct Agenda Agenda;

/* A step that keeps another from running. */
typedef struct {
    const char *name; /* NULL if there is none */
    const char *fate; /* as in "failed" */
} Obstacle;

Agenda *agenda_new(const Job *job);
void agenda_free(Agenda *agenda);

/* Gives each step once. */
bool agenda_take_due(Agenda *agenda, size_t *step, Obstacle *obstacle);

/* With the worst verdict of its copies. Only the first call for a step counts. */
void agenda_conclude(Agenda *agenda, size_t step, Verdict verdict);

/* Whether it, or any task that waits for it however indirectly, has yet to be concluded. */
bool agenda_is_needed(const Agenda *agenda, size_t task);

/* VERDICTS until it is concluded. */
Verdict agenda_verdict(const Agenda *agenda, size_t step);
