/* A step of a pass. */
#include "sched/pass.h"

#include "sched/evict.h"
#include "sched/hold.h"
#include "sched/ledger.h"
#include "sched/line.h"
#include "sched/placement.h"
#include "sched/share.h"

enum { EVICTING_LANES_MOST = 16 }; /* of a job, since each try looks at every container */

typedef struct {
    Queue *queue;
    int64_t number;
    bool barred; /* under strict order, an earlier request waits for room */
} Step;

static bool seat_offer(Queue *queue, Request *request) {
    Seat seat = {request,
                 request ? placement_pick(queue, request, VIEW_NOW, request->lane->nodes) : NULL};
    if (seat.node)
        g_array_append_val(g_array_set_size(queue->deal.seats, 0), seat);
    return seat.node;
}

/* If its first request can't go, a briefer one may still end before a held node is needed. */
static bool lane_offer(Queue *queue, Lane *lane) {
    if (!line_sift(queue, lane) || seat_offer(queue, lane->head))
        return lane->nodes->len;
    int64_t most_ms = 0;
    for (size_t i = 0; i < lane->nodes->len; i++) {
        const QueueJob *holder = ((const QueueNode *)lane->nodes->pdata[i])->holder;
        if (holder && holder->hold.until_ms != NEVER)
            most_ms = MAX(most_ms, holder->hold.until_ms - queue->now_ms);
    }
    return most_ms && seat_offer(queue, line_find_brief(lane, most_ms));
}

/* Spares the trial of a gang that plainly has too few seats. */
static bool lane_may_seat(const Queue *queue, Lane *lane) {
    Amount each = lane->model.each;
    int64_t seats = 0;
    line_sift(queue, lane);
    for (size_t i = 0; i < lane->nodes->len && seats < lane->head->waiting; i++) {
        Amount free = ((const QueueNode *)lane->nodes->pdata[i])->rooms[VIEW_NOW].free;
        seats += MIN(free.memory_bytes / each.memory_bytes, free.millicores / each.millicores);
    }
    return seats >= lane->head->waiting;
}

static bool gang_offer(Queue *queue, const QueueJob *job) {
    LANES_FOR_EACH (at, job)
        if (!lane_may_seat(queue, g_sequence_get(at)))
            return false;
    g_autoptr(GPtrArray) members = placement_members(job->requests);
    GArray *seats = g_array_set_size(queue->deal.seats, 0);
    bool whole = !placement_whole(queue, members, VIEW_NOW, seats);
    placement_undo(seats, VIEW_NOW);
    return whole;
}

static bool request_offer(Queue *queue, Request *request) {
    const QueueJob *job = request->job;
    return (job->terms.gang ? gang_offer(queue, job)
                            : line_sift(queue, request->lane) && seat_offer(queue, request)) ||
           (evict_may_help(queue, job) && evict_offer(queue, request, &queue->deal));
}

static bool job_offer(Queue *queue, QueueJob *job) {
    if (job->terms.gang)
        return !job->hold.request && request_offer(queue, line_first(job));
    bool may_fit = line_may_fit(queue, job);
    int tries = evict_may_help(queue, job) ? EVICTING_LANES_MOST : 0;
    if (!may_fit && !tries)
        return false;
    LANES_FOR_EACH (at, job) {
        Lane *lane = g_sequence_get(at);
        if (!may_fit && tries <= 0)
            return false;
        if (!line_is_blocked(lane->head) && ((may_fit && lane_offer(queue, lane)) ||
                                             (lane->head != job->hold.request && tries-- > 0 &&
                                              evict_offer(queue, lane->head, &queue->deal))))
            return true;
    }
    line_tighten(job);
    return false;
}

static bool job_may_ask(const Step *step, const QueueJob *job) {
    bool barred = step->barred || (job->account && job->account->barred == step->number);
    return (!barred || hold_is_exempt(job)) && !share_is_ramping(job) && !share_has_enough(job);
}

static void deal_close(Queue *queue, size_t ahead) {
    Deal *deal = &queue->deal;
    if (hold_let_pass(queue, g_array_index(deal->seats, Seat, 0).request, ahead))
        ledger_commit(queue, deal);
    g_ptr_array_set_size(deal->victims, 0);
    deal->deferred = false;
}

/* A hold lapses while its request waits for something other than room. */
static bool holder_serve(Step *step, QueueJob *job, size_t ahead) {
    Queue *queue = step->queue;
    Request *request = job->hold.request;
    if (share_is_ramping(job) || share_has_enough(job) || line_is_blocked(request)) {
        hold_end(queue, job);
        return true;
    }
    if (!job_may_ask(step, job))
        return false;
    if (request_offer(queue, request)) {
        deal_close(queue, ahead);
        return true;
    }
    if (hold_awaits_allotment(queue, job))
        job->account->barred = step->number;
    int64_t stamp = queue->stamp;
    hold_plan(queue, job);
    step->barred |= !queue->cluster->overtake && job->hold.nodes->len;
    /* A node that it has let go may suit one that was served before it. */
    return queue->stamp != stamp;
}

bool pass_step(Queue *queue) {
    if (ledger_redeem(queue))
        return true;
    Step step = {queue, ++queue->numbers};
    const GPtrArray *order = queue->order;
    g_ptr_array_set_size(queue->order, 0);
    share_list(&queue->top, queue->order);
    for (size_t i = 0, holder = 0; i < order->len; i++) {
        QueueJob *job = order->pdata[i];
        for (; holder < queue->holders->len &&
               job_priority(queue->holders->pdata[holder]) <= job_priority(job);
             holder++)
            if (holder_serve(&step, queue->holders->pdata[holder], i))
                return true;
        if (job_may_ask(&step, job) && job_offer(queue, job)) {
            deal_close(queue, i);
            return true;
        }
    }
    return false;
}
