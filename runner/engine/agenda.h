/* Tracks which of a job's tasks are due, because all that they wait for has ended. Tasks are named
 * by their places in the job. */
#pragma once

#include "runner/engine/event.h"

typedef struct Agenda Agenda;

/* A task that keeps another from running. */
typedef struct {
    const Task *task; /* NULL if there is none */
    Verdict verdict;
} Obstacle;

Agenda *agenda_new(const Job *job);
void agenda_free(Agenda *agenda);

/* Gives each task once. */
bool agenda_take_due(Agenda *agenda, size_t *task, Obstacle *obstacle);

/* With the worst verdict of its copies. Only the first call for a task counts. */
void agenda_conclude(Agenda *agenda, size_t task, Verdict verdict);

/* Whether it, or anything that waits for it however indirectly, has yet to be concluded. */
bool agenda_is_needed(const Agenda *agenda, size_t task);
