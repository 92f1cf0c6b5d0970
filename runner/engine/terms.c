/* Terms. */
#include "runner/engine/terms.h"

enum { MILLICORES_LEAST = 10 };

Request terms_request(const Cluster *cluster, const Task *task) {
    const Test *test = task->test;
    Amount asked = task->amount;
    if (!test)
        return (Request){.each = cluster_size_grant(cluster, asked)};
    int64_t all = cluster_largest(cluster).millicores;
    asked.millicores = test->serial ? all : MIN(asked.millicores, all);
    return (Request){.each = cluster_size_grant(cluster, asked),
                     .locks = test->locks,
                     .exclusive = test->serial,
                     .elastic = true};
}

/* A part of what it was granted, so that however many linger, something is left for the rest. */
Amount terms_lingering(const Allocation *allocation) {
    const Task *task = allocation->task;
    Amount kept = {allocation->amount.memory_bytes / 2 / MIB * MIB,
                   allocation->amount.millicores / 4};
    bool sets_up = task->test && task->test->sets_up && task->sandbox != SANDBOX_STRICT;
    return sets_up && kept.millicores >= MILLICORES_LEAST ? kept : (Amount){0};
}

static void remark_add(const Allocation *allocation, Exit *exit, const char *remark) {
    exit->message =
        arena_printf(allocation->arena, "%s %s.", exit->message ?: "exited with code 0.", remark);
}

static TestResult exit_judge(const Allocation *allocation, Exit *exit) {
    const Task *task = allocation->task;
    if (exit->reason != REASON_EXIT)
        return TEST_FAILED;
    if (!task->test)
        return !exit->exit_code                     ? TEST_PASSED
               : exit->exit_code == task->skip_code ? TEST_SKIPPED
                                                    : TEST_FAILED;
    const char *why = exit->undecided ? "Its output is too long for one of its patterns" : NULL;
    TestResult result =
        why ? TEST_FAILED
            : test_judge(task->test, exit->exit_code, exit->matches, allocation->arena, &why);
    if (why)
        remark_add(allocation, exit, why);
    return result;
}

/* Only a pass makes up for a failed attempt: a skip on a retry leaves the copy failed. */
Verdict terms_judge(const Allocation *allocation, Exit *exit) {
    bool first = allocation->attempts - allocation->attempt == allocation->task->retries;
    switch (exit_judge(allocation, exit)) {
    case TEST_PASSED:
        return first ? VERDICT_PASSED : VERDICT_FLAKY;
    case TEST_SKIPPED:
        return first ? VERDICT_SKIPPED : VERDICT_FAILED;
    default:
        return VERDICT_FAILED;
    }
}

bool terms_outgrown(const Allocation *allocation, Exit *exit, int64_t budget_bytes) {
    const Task *task = allocation->task;
    if (!task->test || task->amount.memory_bytes ||
        allocation->grant.request->each.memory_bytes >= budget_bytes ||
        (exit->reason != REASON_OOM && exit->reason != REASON_HEAP_OOM && !exit->cramped))
        return false;
    exit->message = arena_printf(allocation->arena,
                                 "outgrew its share of %s, so it runs again with the whole budget. "
                                 "Give it its own memory to save that time.",
                                 size_format(allocation->amount.memory_bytes).text);
    return true;
}
