/* A task's terms: what it asks of the queue, and what each of its exits means. */
#pragma once

#include "runner/engine/event.h"

Request terms_request(const Cluster *cluster, const Task *task);

/* The part of its grant that a test's daemons may keep; nothing, unless it sets up a fixture. */
Amount terms_lingering(const Allocation *allocation);

/* Passed, failed, skipped or flaky. The exit's message may get more to say. */
Verdict terms_judge(const Allocation *allocation, Exit *exit);

/* Whether a test failed only for a share of memory that no one chose for it. CTest would have let
 * it use the machine, so it runs again with the whole budget, and that uses no retry. */
bool terms_outgrown(const Allocation *allocation, Exit *exit, int64_t budget_bytes);
