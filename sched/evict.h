/* Finds those who must yield so that a request fits. Nothing is preempted here. */
#pragma once

#include "sched/state.h"

/* False if it is plain that no one would yield to the job, nor is about to leave. */
bool evict_may_help(const Queue *queue, const QueueJob *job);

/* Fills in the deal for one container of the request, or for the whole of its gang. */
bool evict_offer(Queue *queue, Request *request, Deal *deal);
