/* The queue: stories, and properties of random ones. */
#include "sched/queue.h"
#include "tests/unit/unit.h"

static Grant grant_expect(Queue *queue, int64_t now_ms, const Request *request) {
    Grant grant;
    assert_true(queue_grant(queue, now_ms, &grant));
    assert_ptr_equal(grant.request, request);
    return grant;
}

static void an_exit_frees_its_grant_for_the_next(void **state) {
    g_autoptr(Cluster) cluster = cluster_new((Amount){GIB, 8000});
    g_autoptr(Queue) queue = queue_new(cluster);
    Request request = {NULL, {400 * MIB, 1000}};
    queue_submit(queue, &request, 3, 100);
    Grant first = grant_expect(queue, 100, &request);
    grant_expect(queue, 100, &request);
    assert_false(queue_grant(queue, 200, &(Grant){0}));
    assert_int_equal(queue_status(queue).free.memory_bytes, 224 * MIB);
    queue_release(queue, &first);
    assert_int_equal(grant_expect(queue, 700, &request).waited_ms, 600);
    assert_int_equal(queue_status(queue).outstanding_requests, 0);
}

static void small_requests_cannot_starve_a_large_one(void **state) {
    g_autoptr(Cluster) cluster = cluster_new((Amount){GIB, 2000});
    g_autoptr(Queue) queue = queue_new(cluster);
    Request early = {NULL, {MIB, 1000}};
    Request large = {NULL, {MIB, 2000}};
    Request stream = {NULL, {MIB, 1000}};
    queue_submit(queue, &early, 1, 0);
    queue_submit(queue, &large, 1, 1);
    queue_submit(queue, &stream, 1000, 2);
    Grant running = grant_expect(queue, 2, &early);
    assert_false(queue_grant(queue, 3, &(Grant){0}));
    queue_release(queue, &running);
    grant_expect(queue, 4, &large);
}

static void what_can_never_fit_is_refused_with_both_numbers(void **state) {
    g_autoptr(Cluster) cluster = cluster_new((Amount){8 * GIB, 2000});
    g_autoptr(Queue) queue = queue_new(cluster);
    g_autoptr(GError) memory = NULL;
    g_autoptr(GError) cores = NULL;
    assert_true(queue_admit(queue, "train", (Amount){8 * GIB, 2000}, NULL));
    assert_false(queue_admit(queue, "train", (Amount){8 * GIB + MIB, 1000}, &memory));
    assert_contains(memory->message, "train needs 8193M, but the budget is 8G");
    assert_false(queue_admit(queue, "train", (Amount){GIB, 2500}, &cores));
    assert_contains(cores->message, "needs 2.5 cores, but the budget is 2 cores");
}

static void default_grants_share_the_budget_by_cores(void **state) {
    g_autoptr(Cluster) cluster = cluster_new((Amount){1000 * MIB, 3000});
    assert_int_equal(cluster_size_grant(cluster, (Amount){0}).memory_bytes, 333 * MIB);
    assert_int_equal(cluster_size_grant(cluster, (Amount){0, 250}).memory_bytes, 83 * MIB);
    assert_int_equal(cluster_size_grant(cluster, (Amount){MIB + 1}).memory_bytes, 2 * MIB);
    g_autoptr(Cluster) small = cluster_new((Amount){GIB, 500});
    assert_int_equal(cluster_size_grant(small, (Amount){0}).millicores, 500);
}

static void a_request_steps_aside_while_its_lock_is_held(void **state) {
    g_autoptr(Cluster) cluster = cluster_new((Amount){GIB, 8000});
    g_autoptr(Queue) queue = queue_new(cluster);
    Request holder = {NULL, {MIB, 1000}, .locks = (const char *[]){"disk", NULL}};
    Request rival = {NULL, {MIB, 1000}, .locks = (const char *[]){"port", "disk", NULL}};
    Request other = {NULL, {MIB, 1000}};
    queue_submit(queue, &holder, 1, 0);
    queue_submit(queue, &rival, 1, 0);
    queue_submit(queue, &other, 1, 0);
    Grant held = grant_expect(queue, 0, &holder);
    grant_expect(queue, 0, &other);
    assert_false(queue_grant(queue, 0, &(Grant){0}));
    queue_release(queue, &held);
    grant_expect(queue, 1, &rival);
}

static void what_lingers_does_not_block_a_request_for_everything(void **state) {
    g_autoptr(Cluster) cluster = cluster_new((Amount){GIB, 2000});
    g_autoptr(Queue) queue = queue_new(cluster);
    Request setup = {NULL, {512 * MIB, 1000}};
    Request serial = {NULL, {GIB, 2000}, .exclusive = true, .elastic = true};
    queue_submit(queue, &setup, 1, 0);
    queue_submit(queue, &serial, 1, 0);
    Grant daemon = grant_expect(queue, 0, &setup);
    assert_false(queue_grant(queue, 0, &(Grant){0}));
    queue_linger(queue, &daemon, (Amount){256 * MIB, 250});
    assert_int_equal(grant_expect(queue, 1, &serial).amount.memory_bytes, 768 * MIB);
    queue_submit(queue, &(Request){NULL, {MIB, 10}}, 1, 1);
    queue_release(queue, &daemon);
    assert_false(queue_grant(queue, 2, &(Grant){0}));
}

enum { REQUESTS = 40 };

static void story_check(GRand *random) {
    const Amount budget = {GIB, 4000};
    g_autoptr(Cluster) cluster = cluster_new(budget);
    g_autoptr(Queue) queue = queue_new(cluster);
    g_autoptr(GArray) held = g_array_new(false, false, sizeof(Grant));
    Request requests[REQUESTS];
    int64_t ungranted = 0;
    for (int i = 0; i < REQUESTS; i++) {
        requests[i] = (Request){
            NULL, {g_rand_int_range(random, 1, 1025) * MIB, g_rand_int_range(random, 10, 4001)}};
        queue_submit(queue, &requests[i], 1 + i % 3, 0);
        ungranted += 1 + i % 3;
    }
    for (const Request *last = requests; ungranted || held->len;) {
        for (Grant grant; queue_grant(queue, 0, &grant); ungranted--) {
            assert_true(grant.request >= last);
            last = grant.request;
            g_array_append_val(held, grant);
        }
        Amount used = {0};
        for (size_t i = 0; i < held->len; i++) {
            used.memory_bytes += g_array_index(held, Grant, i).request->each.memory_bytes;
            used.millicores += g_array_index(held, Grant, i).request->each.millicores;
        }
        assert_in_range(used.memory_bytes, 1, budget.memory_bytes);
        assert_in_range(used.millicores, 1, budget.millicores);
        assert_int_equal(queue_status(queue).free.millicores, budget.millicores - used.millicores);
        assert_int_equal(queue_status(queue).outstanding_containers, ungranted);
        int ending = g_rand_int_range(random, 0, (int)held->len);
        queue_release(queue, &g_array_index(held, Grant, ending));
        g_array_remove_index(held, ending);
    }
}

static void the_budget_holds_and_everything_runs_in_order(void **state) {
    for (int seed = 0; seed < 300; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        story_check(random);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exit_frees_its_grant_for_the_next),
        cmocka_unit_test(small_requests_cannot_starve_a_large_one),
        cmocka_unit_test(what_can_never_fit_is_refused_with_both_numbers),
        cmocka_unit_test(default_grants_share_the_budget_by_cores),
        cmocka_unit_test(a_request_steps_aside_while_its_lock_is_held),
        cmocka_unit_test(what_lingers_does_not_block_a_request_for_everything),
        cmocka_unit_test(the_budget_holds_and_everything_runs_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
