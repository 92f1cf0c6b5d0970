/* The pool of keepers. A keeper's end is seen as the end of its socket. */
#include "runner/engine/keepers.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/error.h"
#include "launch/folder.h"
#include "launch/outcome.h"
#include "launch/stray.h"
#include "runner/engine/orphans.h"
#include "sandbox/process.h"

enum { IDLE_MS = 1000, DESCRIPTORS_SPARE = 24, ANCESTORS_MOST = 10000 };

typedef struct {
    Keepers *pool;
    pid_t pid;
    int socket;
    uv_poll_t poll;
    GByteArray *inbox;
    bool set_up;
    SandboxKind sandbox;
    int64_t network; /* the job whose private network it is in; or 0 */
    bool dismissed;
    uint64_t idle_since_ms;
    Allocation *allocation;
    const char *tmp; /* the container's */
} Keeper;

struct Keepers {
    KeeperTerms terms;
    GQueue all;
    GQueue idle;          /* the most recently used first */
    GArray *spared;       /* of pid_t: keepers, and the children that we were started with */
    GHashTable *networks; /* of Loopback, by job */
    int64_t most;
    uv_timer_t timer;
    uv_signal_t children;
};

static void handle_free(uv_handle_t *handle) {
    g_free(handle->data);
}

static void keeper_close(Keeper *keeper) {
    uv_close((uv_handle_t *)&keeper->poll, handle_free);
    close(keeper->socket);
    g_byte_array_unref(keeper->inbox);
}

static int keeper_wait(const Keeper *keeper) {
    int status = 0;
    while (waitpid(keeper->pid, &status, WUNTRACED) < 0 ? errno == EINTR : WIFSTOPPED(status))
        kill(keeper->pid, SIGCONT);
    return status;
}

static void keeper_report_lost(Keeper *keeper, int status) {
    Allocation *allocation = keeper->allocation;
    const char *message =
        WIFSIGNALED(status)
            ? arena_printf(allocation->arena, "was lost: its keeper was killed by %s.",
                           signal_format(WTERMSIG(status)).text)
            : arena_printf(allocation->arena, "was lost: its keeper exited with code %d.",
                           WEXITSTATUS(status));
    folder_remove(keeper->tmp);
    const KeeperHooks *hooks = &keeper->pool->terms.hooks;
    Exit exit = exit_unmeasured(REASON_LOST, message);
    hooks->exited(hooks->context, allocation, &exit);
}

static void keeper_bury(Keeper *keeper) {
    Keepers *pool = keeper->pool;
    int status = keeper_wait(keeper);
    g_queue_remove(&pool->all, keeper);
    g_queue_remove(&pool->idle, keeper);
    for (unsigned i = pool->spared->len; i--;)
        if (g_array_index(pool->spared, pid_t, i) == keeper->pid)
            g_array_remove_index_fast(pool->spared, i);
    if (!keeper->dismissed || status != 0) {
        orphans_end(pool->spared);
        group_free(group_new(&pool->terms.setup->site, keeper->pid));
        stray_forget(pool->terms.setup->tmp, keeper->pid);
    }
    if (keeper->allocation)
        keeper_report_lost(keeper, status);
    keeper_close(keeper);
}

static void keeper_rest(Keeper *keeper) {
    keeper->allocation = NULL;
    keeper->idle_since_ms = uv_now(keeper->pool->terms.loop);
    g_queue_push_head(&keeper->pool->idle, keeper);
}

static void keeper_listen(uv_poll_t *poll, int status, int events) {
    (void)events;
    Keeper *keeper = poll->data;
    const KeeperHooks *hooks = &keeper->pool->terms.hooks;
    bool alive = message_receive(keeper->socket, keeper->inbox) && status == 0;
    g_autoptr(Arena) arena = arena_new();
    for (Message message; keeper->allocation && message_take(keeper->inbox, arena, &message);) {
        Allocation *allocation = keeper->allocation;
        if (message.kind == MESSAGE_STARTED) {
            hooks->started(hooks->context, allocation, &message.start);
        } else if (message.kind == MESSAGE_READY) {
            hooks->ready(hooks->context, allocation);
        } else if (message.kind == MESSAGE_PAUSED) {
            hooks->paused(hooks->context, allocation);
        } else if (message.kind == MESSAGE_LINGERING) {
            hooks->lingering(hooks->context, allocation, &message.exit);
        } else {
            keeper_rest(keeper);
            hooks->exited(hooks->context, allocation, &message.exit);
        }
    }
    if (!alive)
        keeper_bury(keeper);
}

/* Whatever we inherited, a keeper starts as from a fresh shell, and so do its evaluators. */
static int keeper_spawn(const KeeperTerms *terms, int socket, int claim, const Loopback *loopback,
                        pid_t *pid) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* Job control can't stop a reader in another session, so it would take the shell's input. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (!terms->attached || (foreground > 0 && foreground != getpgrp()))
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    if (!terms->attached)
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, socket, KEEPER_SOCKET_FD);
    posix_spawn_file_actions_adddup2(&actions, claim, KEEPER_CLAIM_FD);
    if (loopback && loopback->users >= 0)
        posix_spawn_file_actions_adddup2(&actions, loopback->users, KEEPER_USERS_FD);
    else if (loopback)
        posix_spawn_file_actions_addclose(&actions, KEEPER_USERS_FD);
    if (loopback)
        posix_spawn_file_actions_adddup2(&actions, loopback->network, KEEPER_NETWORK_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions,
                                             (loopback ? KEEPER_NETWORK_FD : KEEPER_CLAIM_FD) + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all; /* sigfillset would leave out libc's own two */
    memset(&all, 0xff, sizeof all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    char *words[] = {(char *)terms->program, terms->claim->path, NULL};
    int failure = posix_spawn(pid, terms->program, &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static const Loopback *network_find(const Keepers *keepers, int64_t job_id) {
    return g_hash_table_lookup(keepers->networks, GINT_TO_POINTER(job_id));
}

static bool network_open(const Keepers *keepers, int64_t job_id, GError **error) {
    Loopback loopback;
    return network_find(keepers, job_id) ||
           (loopback_open(&loopback, error) &&
            g_hash_table_insert(keepers->networks, GINT_TO_POINTER(job_id),
                                g_memdup2(&loopback, sizeof loopback)));
}

static void network_close(void *loopback) {
    loopback_close(*(Loopback *)loopback);
    g_free(loopback);
}

static pid_t keeper_start(Keepers *keepers, int64_t network, GError **error) {
    int claim = claim_share(keepers->terms.claim, error);
    if (claim < 0)
        return -1;
    int ends[2] = {-1, -1};
    pid_t pid = -1;
    int failure =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0
            ? errno
            : keeper_spawn(&keepers->terms, ends[1], claim, network_find(keepers, network), &pid);
    close(claim);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        error_set(error, "cannot start the keeper %s: %s", keepers->terms.program,
                  g_strerror(failure));
        return -1;
    }
    Keeper *keeper = g_new(Keeper, 1);
    *keeper = (Keeper){keepers, pid, ends[0], .inbox = g_byte_array_new(), .network = network};
    uv_poll_init(keepers->terms.loop, &keeper->poll, keeper->socket);
    keeper->poll.data = keeper;
    uv_poll_start(&keeper->poll, UV_READABLE, keeper_listen);
    fcntl(keeper->socket, F_SETFL, 0); /* libuv made it non-blocking, but an order is sent whole */
    g_queue_push_tail(&keepers->all, keeper);
    g_array_append_val(keepers->spared, pid);
    keeper_rest(keeper);
    return pid;
}

pid_t keepers_add(Keepers *keepers, GError **error) {
    return keeper_start(keepers, 0, error);
}

static void keeper_dismiss(Keepers *keepers, GList *idle) {
    Keeper *keeper = idle->data;
    g_queue_delete_link(&keepers->idle, idle);
    keeper->dismissed = message_send(keeper->socket, &(Message){MESSAGE_QUIT});
}

void keepers_forget(Keepers *keepers, int64_t job_id) {
    if (!g_hash_table_remove(keepers->networks, GINT_TO_POINTER(job_id)))
        return;
    for (GList *link = keepers->idle.head, *next; link && keepers->idle.length > 1; link = next) {
        next = link->next;
        if (((const Keeper *)link->data)->network == job_id)
            keeper_dismiss(keepers, link);
    }
}

/* The most recently used one stays. */
static void keepers_retire(uv_timer_t *timer) {
    Keepers *keepers = timer->data;
    while (keepers->idle.length > 1) {
        Keeper *keeper = g_queue_peek_tail(&keepers->idle);
        if (uv_now(timer->loop) < keeper->idle_since_ms + IDLE_MS)
            return;
        keeper_dismiss(keepers, keepers->idle.tail);
    }
}

/* A stopped keeper would hold no limit and keep no time. */
static void keepers_wake(uv_signal_t *handle, int signal) {
    (void)signal;
    const Keepers *keepers = handle->data;
    for (const GList *link = keepers->all.head; link; link = link->next) {
        const Keeper *keeper = link->data;
        siginfo_t child = {0};
        if (waitid(P_PID, keeper->pid, &child, WSTOPPED | WNOHANG) == 0 && child.si_pid)
            kill(keeper->pid, SIGCONT);
    }
}

static int64_t descriptors_raise(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    int64_t room = (int64_t)MIN(files.rlim_max, INT_MAX) - DESCRIPTORS_SPARE;
    g_autoptr(GDir) used = g_dir_open("/proc/self/fd", 0, NULL);
    while (used && g_dir_read_name(used))
        room--;
    return room;
}

Keepers *keepers_new(const KeeperTerms *terms) {
    Keepers *keepers = g_new(Keepers, 1);
    *keepers = (Keepers){*terms, .spared = pids_new(),
                         .networks = g_hash_table_new_full(NULL, NULL, NULL, network_close),
                         .most = MAX(descriptors_raise(), 1)};
    process_add_children(getpid(), keepers->spared);
    pids_add_descendants(keepers->spared);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    uv_timer_init(terms->loop, &keepers->timer);
    uv_signal_init(terms->loop, &keepers->children);
    keepers->timer.data = keepers->children.data = keepers;
    uv_timer_start(&keepers->timer, keepers_retire, IDLE_MS, IDLE_MS);
    uv_signal_start(&keepers->children, keepers_wake, SIGCHLD);
    return keepers;
}

static void keepers_closed(uv_handle_t *children) {
    Keepers *keepers = children->data;
    uv_close((uv_handle_t *)&keepers->timer, handle_free);
}

void keepers_free(Keepers *keepers) {
    claim_unlock(keepers->terms.claim);
    for (const GList *link = keepers->all.head; link; link = link->next) {
        /* In this order: once it is ending, CONT could cancel the stop that a leak check waits for.
         */
        kill(((Keeper *)link->data)->pid, SIGCONT);
        keeper_close(link->data);
    }
    for (const Keeper *keeper; (keeper = g_queue_pop_head(&keepers->all));)
        keeper_wait(keeper);
    g_queue_clear(&keepers->idle);
    g_array_unref(keepers->spared);
    g_hash_table_unref(keepers->networks);
    uv_timer_stop(&keepers->timer);
    uv_close((uv_handle_t *)&keepers->children, keepers_closed);
}

int64_t keepers_most(const Keepers *keepers) {
    return keepers->most;
}

/* A keeper is bound by its first container's filter and network for good. */
static Keeper *keepers_take_idle(Keepers *keepers, SandboxKind sandbox, int64_t network) {
    for (GList *link = keepers->idle.head; link; link = link->next) {
        Keeper *keeper = link->data;
        if (keeper->network == network && (!keeper->set_up || keeper->sandbox == sandbox)) {
            g_queue_delete_link(&keepers->idle, link);
            return keeper;
        }
    }
    return NULL;
}

static bool keeper_order(Keeper *keeper, SandboxKind sandbox, const Launch *launch) {
    Message setup = {MESSAGE_SETUP, .setup = *keeper->pool->terms.setup};
    setup.setup.sandbox = sandbox;
    setup.setup.filter = keeper->pool->terms.filters[sandbox];
    setup.setup.joins_network = keeper->network;
    setup.setup.joins_users =
        keeper->network && network_find(keeper->pool, keeper->network)->users >= 0;
    bool ready = keeper->set_up || message_send(keeper->socket, &setup);
    keeper->set_up = true;
    keeper->sandbox = sandbox;
    return ready && message_send(keeper->socket, &(Message){MESSAGE_LAUNCH, .launch = *launch});
}

/* One that died while idle is passed over. If a new one dies at once, the container is lost. */
bool keepers_launch(Keepers *keepers, Allocation *allocation, const Launch *launch,
                    GError **error) {
    SandboxKind sandbox = allocation->task->sandbox;
    int64_t network = launch->networked ? allocation->job_id : 0;
    if (network && !network_open(keepers, network, error))
        return false;
    for (bool fresh = false;;) {
        Keeper *keeper = keepers_take_idle(keepers, sandbox, network);
        if (!keeper && !(fresh = keeper_start(keepers, network, error) > 0))
            return false;
        if (keeper && (keeper_order(keeper, sandbox, launch) || fresh)) {
            keeper->allocation = allocation;
            keeper->tmp = launch->tmp;
            return true;
        }
    }
}

void keepers_tell(const Keepers *keepers, const Allocation *allocation, const Message *message) {
    for (const GList *link = keepers->all.head; link; link = link->next) {
        const Keeper *keeper = link->data;
        if (keeper->allocation && (!allocation || keeper->allocation == allocation))
            message_send(keeper->socket, message);
    }
}

/* A keeper is a subreaper, so it is above all of its container's processes. If an ancestor ends
 * during the walk, the walk starts again. One that /proc hides is another user's. */
bool keepers_find(const Keepers *keepers, pid_t pid, const Allocation **allocation) {
    *allocation = NULL;
    pid_t at = pid;
    for (int steps = 0; at > 1 && steps < ANCESTORS_MOST; steps++) {
        for (const GList *link = keepers->all.head; link; link = link->next)
            if (((const Keeper *)link->data)->pid == at)
                return (*allocation = ((const Keeper *)link->data)->allocation);
        Process process;
        if (process_read(at, &process))
            at = process.parent;
        else if (kill(at, 0) < 0 && errno == EPERM)
            return true;
        else if (at == pid)
            return false;
        else
            at = pid;
    }
    return at <= 1;
}
