/* A container's life. */
#include "launch/container.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/error.h"
#include "launch/capture.h"
#include "launch/feed.h"
#include "launch/folder.h"
#include "launch/init.h"
#include "launch/jvm.h"
#include "launch/outcome.h"
#include "launch/readiness.h"
#include "launch/runtime.h"
#include "launch/staging.h"
#include "sandbox/process.h"
#include "sandbox/pseudofile.h"
#include "sandbox/watchdog.h"

enum {
    STACKS_PATIENCE_MS = 2000,
    DRAIN_PATIENCE_MS = 2000,
    DRAINED_PATIENCE_MS = 50, /* for a process that has closed its output to end */
    KILL_AGAIN_MS = 10,
    KILL_PATIENCE_MS = 30000,
    ECHO_PATIENCE_MS = 2000, /* without progress, once the container has been stopped */
};

typedef enum {
    PHASE_RUNNING,
    PHASE_LINGERING,
    PHASE_DRAINING, /* its main process has ended, and others may still be writing */
    PHASE_STACKS,   /* JVMs are printing their stacks */
    PHASE_GRACE,
    PHASE_KILLING,
    PHASE_FLUSHING, /* its processes are gone, and the last of its output is on its way */
} Phase;

enum { PHRASE_STACKS = SIGNS, PHRASES };

typedef struct {
    pid_t pid;  /* of the program, or of its init */
    Init *init; /* NULL unless it is strict */
} Child;

struct Container {
    Berth berth;
    Child main;
    Child probe;          /* the command that says whether it is ready, while that runs */
    Readiness *readiness; /* NULL once it is ready */
    bool ready;           /* and the engine has yet to hear that */
    bool frozen;
    bool main_ended;
    bool stays;     /* its host does, for the next container */
    Reply reply;    /* of its host */
    bool announced; /* that it lingers */
    struct timespec began;
    Matcher *matcher; /* or NULL */
    Phase phase;
    int64_t due_ms;        /* the phase's next step, on the container's clock */
    int64_t phase_ms;      /* when the phase began */
    int64_t origin_us;     /* the clock's zero, which moves forward by each pause */
    int64_t paused_us;     /* when the pause began, or 0 */
    bool hurried;          /* a reader that has stalled is no longer waited for */
    int jvms;              /* that were asked for their stacks */
    int64_t reaped_us;     /* of CPU time */
    int64_t largest_bytes; /* the peak of the largest process that has ended */
    Feed *feed;            /* or NULL */
    Watchdog watchdog;
    Evidence evidence;
    Phrase phrases[PHRASES + 1];
    Capture captures[STREAMS];
};

/* Running time. The monotonic clock stands still while the machine sleeps, and no one can set it.
 */
static int64_t clock_ms(const Container *container) {
    int64_t now_us = container->paused_us ?: g_get_monotonic_time();
    return (now_us - container->origin_us) / G_TIME_SPAN_MILLISECOND;
}

static void phase_enter(Container *container, Phase phase, int64_t wait_ms) {
    container->phase = phase;
    container->phase_ms = clock_ms(container);
    container->due_ms = wait_ms == INT64_MAX ? wait_ms : container->phase_ms + wait_ms;
}

static Child child_start(const Berth *berth, const Launch *launch, const int streams[3],
                         int control, GError **error) {
    Spawn spawn = {launch,
                   berth->group,
                   berth->ruleset,
                   {streams[STDOUT_FILENO], streams[STDERR_FILENO]},
                   streams[STDIN_FILENO],
                   berth->filter,
                   namespaces_plan(launch->isolation, launch->networked),
                   control};
    if (launch->isolation != ISOLATION_STRICT)
        return (Child){spawn_evaluator(&spawn, error)};
    Init *init = init_start(&spawn, error);
    return (Child){init ? init->pid : -1, init};
}

static int child_status(const Child *child, int status) {
    return child->init && child->init->ended ? child->init->status : status;
}

static void readiness_drop(Container *container) {
    for (int stream = 0; stream < STREAMS; stream++)
        container->captures[stream].readiness = NULL;
    g_clear_pointer(&container->readiness, readiness_free);
}

static void container_free(Container *container) {
    g_clear_pointer(&container->feed, feed_close);
    g_clear_pointer(&container->matcher, matcher_free);
    g_clear_pointer(&container->main.init, init_free);
    g_clear_pointer(&container->probe.init, init_free);
    g_clear_pointer(&container->readiness, readiness_free);
    g_free(container);
}

/* Patterns are matched against both streams in the order that they were written, so then the two
 * share one pipe. */
static bool process_start(Container *container, int outputs[STREAMS], GError **error) {
    const Berth *berth = &container->berth;
    bool hosts = *berth->launch->thread.host;
    Launch launch = hosts ? warm_plan(berth->launch, berth->arena) : *berth->launch;
    int out[2] = {-1, -1};
    int err[2] = {-1, -1};
    int control[2] = {-1, -1};
    if (pipe2(out, O_CLOEXEC) < 0 || pipe2(err, O_CLOEXEC) < 0 ||
        (hosts && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0))
        error_set_errno(error, "cannot make a pipe");
    else
        container->main =
            child_start(berth, &launch,
                        (int[]){container->feed ? container->feed->evaluator_end : STDIN_FILENO,
                                out[1], container->matcher ? out[1] : err[1]},
                        MAX(control[1], 0), error);
    bool started = container->main.pid > 0;
    const int *pairs[] = {out, err, control};
    for (int i = 0; i < STREAMS + hosts; i++) {
        close(pairs[i][1]);
        if (!started)
            close(pairs[i][0]);
    }
    outputs[STREAM_STDOUT] = out[0];
    outputs[STREAM_STDERR] = err[0];
    if (started && hosts)
        warm_adopt(berth->warm, container->main.pid, control[0], outputs, &launch);
    return started;
}

static void captures_open(Container *container, const int outputs[STREAMS]) {
    const Launch *launch = container->berth.launch;
    container->readiness = launch->check.timeout_ms ? readiness_new(&launch->check) : NULL;
    for (int stream = 0; stream < STREAMS; stream++) {
        const char *path =
            arena_printf(container->berth.arena, "%s/%s", launch->dir, STREAM_NAMES[stream]);
        capture_init(&container->captures[stream], outputs[stream],
                     log_new(path, launch->log_max_bytes), launch->echo[stream],
                     container->phrases);
        container->captures[stream].readiness = container->readiness;
        container->captures[stream].stream = stream;
    }
    container->captures[STREAM_STDOUT].matcher = container->matcher;
}

static bool evaluator_start(Container *container, GError **error) {
    const Berth *berth = &container->berth;
    const Launch *launch = berth->launch;
    g_autoptr(GString) order = NULL;
    int outputs[STREAMS];
    if ((launch->spool && !(container->feed = feed_new(launch->spool, error))) ||
        (*launch->thread.host && !(order = warm_order(launch, error))))
        return false;
    container->matcher = matcher_new(launch->patterns);
    container->main.pid = berth->warm->pid;
    for (int stream = 0; container->main.pid && stream < STREAMS; stream++)
        outputs[stream] = fcntl(berth->warm->outputs[stream], F_DUPFD_CLOEXEC, 0);
    if (container->main.pid)
        group_resume(berth->group);
    else if (!group_open(berth->group, &launch->limits, error))
        return false;
    container->origin_us = g_get_monotonic_time();
    if (!container->main.pid && !process_start(container, outputs, error))
        return false;
    captures_open(container, outputs);
    if (order)
        warm_send(berth->warm, order);
    return true;
}

Container *container_start(const Berth *berth, GError **error) {
    const Launch *launch = berth->launch;
    /* The captures' buffers are left untouched, so a silent container never pays for them. */
    Container *container = g_new(Container, 1);
    memset(container, 0, offsetof(Container, captures));
    container->berth = *berth;
    for (Sign sign = 0; sign < SIGNS; sign++)
        container->phrases[sign].text = runtime_signs(launch->runtime)[sign] ?: "";
    container->phrases[PHRASE_STACKS].text = "";
    if (!warm_suits(berth->warm, launch))
        warm_end(berth->warm, berth->group);
    warm_lend_tmp(berth->warm, berth->launch, berth->arena);
    if (!staging_prepare(launch, berth->spare, &container->began, error) ||
        !evaluator_start(container, error)) {
        warm_end(berth->warm, berth->group);
        group_close(berth->group, false);
        folder_remove(launch->tmp);
        container_free(container);
        return NULL;
    }
    Limits watched = {launch->limits.amount, launch->limits.processes + !!container->main.init};
    container->watchdog = watchdog_start(berth->group->site, &watched, 0);
    container->due_ms = launch->timeout_ms ?: INT64_MAX;
    return container;
}

Start container_describe(const Container *container) {
    const Berth *berth = &container->berth;
    const Init *init = container->main.init;
    return (Start){init ? init->evaluator : container->main.pid,
                   berth->filter.size || berth->launch->profile.size,
                   init ? init->landlock : berth->ruleset >= 0,
                   site_enforcer(berth->group->site, CONTROLLER_MEMORY),
                   site_enforcer(berth->group->site, CONTROLLER_CPU)};
}

/* Once the main process is reaped, the number of its group may be someone else's. */
static void processes_signal(const Container *container, int signal) {
    tree_signal(container->main_ended ? 0 : container->main.pid, signal);
}

static void clock_pause(Container *container, bool paused) {
    int64_t now_us = g_get_monotonic_time();
    if (container->paused_us)
        container->origin_us += now_us - container->paused_us;
    container->paused_us = paused ? now_us : 0;
}

/* What is frozen gets no last moment to run in. */
static void processes_kill(Container *container) {
    clock_pause(container, false);
    group_kill(container->berth.group);
    processes_signal(container, SIGKILL);
    if (container->phase < PHASE_KILLING)
        phase_enter(container, PHASE_KILLING, 0);
    container->due_ms = clock_ms(container) + KILL_AGAIN_MS;
}

/* A stopped process acts on a signal only once it is continued. */
static void grace_begin(Container *container, int signal) {
    processes_signal(container, signal);
    processes_signal(container, SIGCONT);
    container->frozen = false;
    phase_enter(container, PHASE_GRACE, container->berth.launch->grace_ms);
}

static void flush_begin(Container *container) {
    clock_pause(container, false);
    for (int stream = 0; stream < STREAMS; stream++)
        capture_finish(&container->captures[stream]);
    phase_enter(container, PHASE_FLUSHING, container->hurried ? ECHO_PATIENCE_MS : INT64_MAX);
}

static void main_end(Container *container, int status) {
    container->evidence.wall_ms = clock_ms(container);
    container->evidence.ended_us = g_get_monotonic_time();
    container->evidence.status = status;
    container->main_ended = true;
}

/* A host that may not stay exits with the task's code, and so takes the way out of any process. */
static void host_hear(Container *container) {
    const Berth *berth = &container->berth;
    warm_hear(berth->warm, &container->reply);
    if (!container->reply.done || container->main_ended)
        return;
    Usage usage = group_read(berth->group);
    container->stays = berth->warm->key && container->phase == PHASE_RUNNING &&
                       !container->frozen && !usage.breach && !usage.forks_refused &&
                       warm_is_light(berth->warm, berth->group, berth->launch);
    if (!container->stays) {
        warm_dismiss(berth->warm);
        return;
    }
    container->evidence.usage = usage;
    if (usage.cpu_ms == UNKNOWN)
        container->reaped_us = warm_cpu_us(berth->warm);
    main_end(container, W_EXITCODE(container->reply.code, 0));
    flush_begin(container);
}

static void child_collect(Container *container, pid_t pid, int status, const struct rusage *usage) {
    container->reaped_us += (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * G_USEC_PER_SEC +
                            usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
    container->largest_bytes = MAX(container->largest_bytes, usage->ru_maxrss * KIB);
    if (pid == container->probe.pid) {
        if (container->phase == PHASE_RUNNING)
            readiness_probed(container->readiness, child_status(&container->probe, status),
                             clock_ms(container));
        kill(-pid, SIGKILL);
        g_clear_pointer(&container->probe.init, init_free);
        container->probe.pid = 0;
    }
    if (pid != container->main.pid || container->main_ended)
        return;
    const Init *init = container->main.init;
    container->evidence.leaked = init && init->leaked;
    main_end(container, child_status(&container->main, status));
}

static bool linger_begin(Container *container) {
    const Launch *launch = container->berth.launch;
    if (container->phase != PHASE_RUNNING || !launch->lingering.memory_bytes)
        return false;
    container->evidence.lingered = true;
    if (!group_shrink(container->berth.group, launch->lingering)) {
        container->evidence.usage.breach = BREACH_MEMORY;
        return false;
    }
    if (container->watchdog.memory_bytes != INT64_MAX)
        container->watchdog.memory_bytes = launch->lingering.memory_bytes;
    phase_enter(container, PHASE_LINGERING, INT64_MAX);
    return true;
}

/* The keeper is a subreaper, so having no child means that the container has no process. */
void container_reap(Container *container) {
    bool main_was_running = !container->main_ended;
    int status = 0;
    struct rusage usage;
    pid_t pid = 0;
    while (container->phase < PHASE_FLUSHING &&
           (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0)
        child_collect(container, pid, status, &usage);
    if (pid < 0) {
        flush_begin(container);
    } else if (main_was_running && container->main_ended && !linger_begin(container)) {
        if (container->phase == PHASE_RUNNING && container->berth.launch->drains) {
            phase_enter(container, PHASE_DRAINING, DRAIN_PATIENCE_MS);
            return;
        }
        container->evidence.leaked = container->phase == PHASE_RUNNING && !container->probe.pid;
        kill(-container->main.pid, SIGKILL);
        processes_kill(container);
    }
}

static void stacks_begin(Container *container) {
    container_pause(container, PAUSE_NONE);
    container->hurried = true;
    container->phrases[PHRASE_STACKS].text = JVM_STACKS_END;
    container->jvms = jvm_request_stacks();
    phase_enter(container, PHASE_STACKS, STACKS_PATIENCE_MS);
}

/* The first cause stands, except that a signal to all of Skerry's processes is a cancellation. */
void container_stop(Container *container, Stop stop) {
    clock_pause(container, false);
    container_reap(container);
    container->hurried = true;
    stop.cause = stop.cause ? arena_copy(container->berth.arena, stop.cause) : NULL;
    if (container->phase == PHASE_RUNNING || container->evidence.stop.reason == REASON_LOST)
        container->evidence.stop = stop;
    if (container->phase == PHASE_FLUSHING)
        phase_enter(container, PHASE_FLUSHING, stop.signal == SIGKILL ? 0 : ECHO_PATIENCE_MS);
    else if (stop.signal == SIGKILL)
        processes_kill(container);
    else if (stop.reason == REASON_TIMEOUT && container->phase == PHASE_RUNNING)
        stacks_begin(container);
    else if (container->phase < PHASE_GRACE)
        grace_begin(container, stop.signal);
}

void container_pause(Container *container, Pause pause) {
    bool frozen = pause != PAUSE_NONE;
    if (container->phase >= PHASE_KILLING)
        return;
    /* Twice, for a process outside the main group that forked while the tree was being listed. */
    for (int round = 0; frozen != container->frozen && round < 1 + frozen; round++)
        processes_signal(container, frozen ? SIGSTOP : SIGCONT);
    container->frozen = frozen;
    clock_pause(container, pause == PAUSE_CLOCK_TOO);
}

static void probe_start(Container *container) {
    Launch launch = *container->berth.launch;
    launch.command = launch.check.command;
    g_autoptr(GError) error = NULL;
    int ends[2] = {-1, -1};
    if (pipe2(ends, O_CLOEXEC) < 0)
        error_set_errno(&error, "cannot make a pipe");
    else
        container->probe = child_start(&container->berth, &launch,
                                       (int[]){STDIN_FILENO, ends[1], ends[1]}, 0, &error);
    close(ends[1]);
    readiness_probing(container->readiness, ends[0]);
    if (error)
        readiness_give_up(container->readiness, error);
}

static bool readiness_is_open(const Container *container) {
    return container->readiness && container->phase == PHASE_RUNNING && !container->paused_us;
}

static void readiness_check(Container *container) {
    ReadinessStep step =
        readiness_step(container->readiness, clock_ms(container), container->frozen);
    if (step == READINESS_PROBE)
        probe_start(container);
    if (step == READINESS_LATE)
        container_stop(container, (Stop){REASON_NOT_READY, SIGTERM});
    if (step == READINESS_MET) {
        readiness_drop(container);
        container->ready = true;
    }
}

bool container_take_ready(Container *container) {
    bool ready = container->ready;
    container->ready = false;
    return ready;
}

static void phase_expire(Container *container) {
    switch (container->phase) {
    case PHASE_RUNNING:
        container->evidence.stop.reason = REASON_TIMEOUT;
        stacks_begin(container);
        break;
    case PHASE_LINGERING:
    case PHASE_STACKS:
        grace_begin(container, SIGTERM);
        break;
    case PHASE_DRAINING:
    case PHASE_GRACE:
        container->evidence.leaked |= container->phase == PHASE_DRAINING;
        processes_kill(container);
        break;
    case PHASE_KILLING:
        container->evidence.survivors = container->due_ms > container->phase_ms + KILL_PATIENCE_MS;
        (container->evidence.survivors ? flush_begin : processes_kill)(container);
        break;
    case PHASE_FLUSHING:
        for (int stream = 0; stream < STREAMS; stream++)
            capture_mute(&container->captures[stream]);
        container->due_ms = INT64_MAX;
        break;
    }
}

static void limits_check(Container *container, bool alarmed) {
    Breach breach = alarmed && group_check(container->berth.group) ? BREACH_MEMORY : BREACH_NONE;
    if (!breach && !container->paused_us)
        breach = watchdog_check(&container->watchdog, clock_ms(container));
    if (!breach)
        return;
    container->evidence.usage.breach = breach;
    processes_kill(container);
}

int container_wish(const Container *container, struct pollfd polls[CONTAINER_POLLS]) {
    bool alive = container->phase < PHASE_KILLING;
    for (int stream = 0; stream < STREAMS; stream++)
        polls[stream] = capture_wish(&container->captures[stream]);
    polls[POLL_ALARM] = (struct pollfd){alive ? container->berth.group->alarm : -1, POLLIN};
    polls[POLL_FEED] = alive && container->feed ? feed_wish(container->feed) : (struct pollfd){-1};
    bool hosted = container->berth.warm->pid && !container->reply.silent;
    polls[POLL_HOST] = (struct pollfd){hosted ? container->berth.warm->control : -1, POLLIN};
    int64_t due_ms = MIN(container->due_ms, alive ? container->watchdog.due_ms : INT64_MAX);
    if (readiness_is_open(container))
        due_ms = MIN(due_ms, readiness_due_ms(container->readiness));
    if (container->paused_us || due_ms == INT64_MAX)
        return -1;
    return (int)CLAMP(due_ms - clock_ms(container), 0, INT_MAX);
}

static bool streams_have_ended(const Container *container) {
    return capture_wish(&container->captures[STREAM_STDOUT]).fd < 0 &&
           capture_wish(&container->captures[STREAM_STDERR]).fd < 0;
}

bool container_step(Container *container, const struct pollfd polls[CONTAINER_POLLS]) {
    for (int stream = 0; stream < STREAMS; stream++) {
        Capture *capture = &container->captures[stream];
        if (polls[stream].fd == capture_wish(capture).fd)
            capture_step(capture, polls[stream].revents);
        if (polls[stream].revents && container->phase == PHASE_FLUSHING && container->hurried)
            container->due_ms = clock_ms(container) + ECHO_PATIENCE_MS;
    }
    if (polls[POLL_FEED].revents)
        feed_step(container->feed);
    if (container->phase < PHASE_KILLING)
        limits_check(container, polls[POLL_ALARM].revents);
    if (polls[POLL_HOST].revents)
        host_hear(container);
    if (container->phase == PHASE_DRAINING && streams_have_ended(container))
        container->due_ms = MIN(container->due_ms, clock_ms(container) + DRAINED_PATIENCE_MS);
    /* One that ended in time has not timed out, however late we hear of it. */
    if (clock_ms(container) >= container->due_ms)
        container_reap(container);
    if (!container->paused_us && clock_ms(container) >= container->due_ms)
        phase_expire(container);
    if (readiness_is_open(container))
        readiness_check(container);
    if (container->phase == PHASE_STACKS &&
        container->phrases[PHRASE_STACKS].count >= container->jvms)
        grace_begin(container, SIGTERM);
    bool over = container->phase == PHASE_FLUSHING && streams_have_ended(container);
    /* Its last words may be those that it was to say. */
    if (over && container->readiness && !container->evidence.stop.reason &&
        readiness_was_met(container->readiness)) {
        container->ready = container->evidence.wall_ms >= container->berth.launch->check.after_ms;
        readiness_drop(container);
    }
    return over;
}

/* A process's own peak starts at that of the keeper, whose memory it borrowed until it executed. */
static int64_t watched_peak_bytes(const Container *container) {
    int64_t keeper_bytes = pseudofile_number("/proc/self", "status", "VmHWM:") * KIB;
    int64_t largest = container->largest_bytes > keeper_bytes ? container->largest_bytes : UNKNOWN;
    return MAX(container->watchdog.peak_bytes, largest);
}

static void usage_read(Container *container) {
    Group *group = container->berth.group;
    Usage *usage = &container->evidence.usage;
    Breach seen = usage->breach;
    bool untouchable = container->berth.ruleset >= 0 || container->main.init;
    Warm *warm = container->berth.warm;
    if (!container->stays)
        *usage = group_close(group, untouchable && !container->evidence.survivors);
    usage->breach = seen ?: usage->breach;
    if (usage->cpu_ms == UNKNOWN)
        usage->cpu_ms = MAX(container->reaped_us - warm->cpu_us, 0) / G_TIME_SPAN_MILLISECOND;
    if (warm->pid) {
        warm->cpu_us = container->reaped_us;
        usage->peak_bytes = UNKNOWN;
    } else if (group->site->enforcer == ENFORCER_WATCHDOG) {
        usage->peak_bytes = watched_peak_bytes(container);
    }
}

static Exit evidence_judge(Container *container) {
    Evidence *evidence = &container->evidence;
    for (Sign sign = 0; sign < SIGNS; sign++)
        evidence->signs[sign] = container->phrases[sign].count;
    if (container->readiness)
        evidence->unready = readiness_explain(container->readiness, container->berth.arena);
    evidence->stacks = container->phrases[PHRASE_STACKS].count;
    Exit exit = outcome_judge(container->berth.launch, evidence, container->berth.arena);
    if (container->matcher && exit.reason == REASON_EXIT)
        exit.undecided = !matcher_finish(container->matcher, exit.matches);
    return exit;
}

bool container_take_lingering(Container *container, Exit *exit) {
    if (container->phase != PHASE_LINGERING || container->announced)
        return false;
    capture_catch_up(&container->captures[STREAM_STDOUT]);
    *exit = evidence_judge(container);
    return container->announced = true;
}

Exit container_finish(Container *container) {
    const Berth *berth = &container->berth;
    Evidence *evidence = &container->evidence;
    usage_read(container);
    if (berth->warm->pid && !container->reply.silent)
        warm_hear(berth->warm, &container->reply);
    evidence->unloaded = *container->reply.failure ? container->reply.failure : NULL;
    evidence->leaked_thread = container->reply.leaked;
    warm_settle(berth->warm, container->stays);
    staging_clear(berth->launch, berth->spare);
    staging_collect(berth->launch, container->began);
    int echo_error = 0;
    for (int stream = 0; stream < STREAMS; stream++) {
        Capture *capture = &container->captures[stream];
        evidence->dropped_bytes += log_close(&capture->log);
        evidence->log_error = evidence->log_error ?: capture->log.error;
        echo_error = echo_error ?: capture->echo_error;
    }
    Exit exit = evidence_judge(container);
    if (!container->main_ended)
        exit.exit_code = exit.wall_ms = UNKNOWN;
    exit.warm = container->stays;
    exit.echo_closed = echo_error == EPIPE;
    exit.echo_error = echo_error && !exit.echo_closed ? g_strerror(echo_error) : NULL;
    exit.input_spent = container->feed && !feed_close(g_steal_pointer(&container->feed));
    container_free(container);
    return exit;
}
