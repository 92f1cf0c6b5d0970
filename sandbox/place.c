/* Our place among the cgroups, through libcgroup. */
#include "sandbox/place.h"

#include <errno.h>
#include <libcgroup.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "conf/error.h"
#include "sandbox/process.h"
#include "sandbox/pseudofile.h"

static void log_nothing(void *data, int level, const char *format, va_list arguments) {
    (void)data, (void)level, (void)format, (void)arguments;
}

static Enforcer mount_version(const char *mount) {
    struct statfs status;
    if (statfs(mount, &status) < 0)
        return ENFORCER_NONE;
    if (status.f_type == CGROUP2_SUPER_MAGIC)
        return ENFORCER_CGROUP_V2;
    return status.f_type == CGROUP_SUPER_MAGIC ? ENFORCER_CGROUP_V1 : ENFORCER_NONE;
}

/* libcgroup 2 can't tell a process's v2 group. */
static char *path_read(Enforcer version, Controller controller) {
    char *path = NULL;
    if (version == ENFORCER_CGROUP_V1) {
        cgroup_get_current_controller_path(getpid(), CONTROLLER_NAMES[controller], &path);
        return path;
    }
    Page page;
    pseudofile_read("/proc/self", "cgroup", &page);
    const char *field = page_field(&page, "0::");
    return field ? g_strndup(field, strcspn(field, "\n")) : NULL;
}

/* Docker mounts only a part of a hierarchy, so the path may have to lose its start. */
static const char *group_locate(Arena *arena, const char *mount, const char *path) {
    for (const char *rest = path;; rest = strchrnul(rest + 1, '/')) {
        g_autofree char *group = g_strconcat(mount, g_str_equal(rest, "/") ? "" : rest, NULL);
        g_autoptr(GArray) pids = pids_new();
        pseudofile_read_pids(group, "cgroup.procs", pids);
        if (pids_contain(pids, getpid()))
            return arena_copy(arena, group);
        if (!*rest)
            return NULL;
    }
}

Place place_find(Arena *arena) {
    Place place = {0};
    cgroup_set_logger(log_nothing, CGROUP_LOG_ERROR, NULL);
    if (cgroup_init() != 0)
        return place;
    for (Controller controller = 0; controller < CONTROLLERS; controller++) {
        g_autofree char *mount = NULL;
        if (cgroup_get_subsys_mount_point(CONTROLLER_NAMES[controller], &mount) != 0)
            continue;
        Enforcer version = mount_version(mount);
        if (controller == CONTROLLER_MEMORY)
            place.version = version;
        if (!version || (place.version && version != place.version))
            continue;
        g_autofree char *path = path_read(version, controller);
        place.mounts[controller] = arena_copy(arena, mount);
        place.groups[controller] = path ? group_locate(arena, mount, path) : NULL;
    }
    if (!place.groups[CONTROLLER_MEMORY])
        place.version = ENFORCER_NONE;
    return place;
}

static int64_t limit_tighten(int64_t limit, int64_t other) {
    return other > 0 ? MIN(limit, other) : limit;
}

/* A group has the files of one version; those of the other read as no limit. */
static int64_t group_memory_bytes(const char *group) {
    int64_t limit = pseudofile_number(group, "memory.stat", "hierarchical_memory_limit ");
    limit = limit_tighten(INT64_MAX, limit);
    limit = limit_tighten(limit, pseudofile_number(group, "memory.max", ""));
    return limit_tighten(limit, pseudofile_number(group, "memory.high", ""));
}

static int64_t group_millicores(const char *group) {
    int64_t quota_us = pseudofile_number(group, "cpu.cfs_quota_us", "");
    int64_t period_us = pseudofile_number(group, "cpu.cfs_period_us", "");
    Page page;
    if (pseudofile_read(group, "cpu.max", &page)) {
        quota_us = page_number(&page, "");
        period_us = strtoll(strchrnul(page.text, ' '), NULL, 10);
    }
    return quota_us > 0 && period_us > 0 ? quota_us * MILLICORES_PER_CORE / period_us : INT64_MAX;
}

static int64_t limit_find(const Place *place, Controller controller, const char *shared,
                          int64_t (*read)(const char *group)) {
    int64_t limit = INT64_MAX;
    if (!place->groups[controller])
        return limit;
    g_autofree char *group = g_strdup(place->groups[controller]);
    for (char *path = group + strlen(place->mounts[controller]);; *strrchr(path, '/') = 0) {
        if (shared && g_str_has_prefix(shared, path) && strchr("/", shared[strlen(path)]))
            return limit;
        limit = limit_tighten(limit, read(group));
        if (!*path)
            return limit;
    }
}

Amount place_limits(const Place *place, const char *shared) {
    return (Amount){limit_find(place, CONTROLLER_MEMORY, shared, group_memory_bytes),
                    limit_find(place, CONTROLLER_CPU, shared, group_millicores)};
}

bool place_make_group(const Place *place, Controller controller, const char *name, GError **error) {
    const char *ours = place->groups[controller];
    g_autofree char *path = g_strconcat(ours + strlen(place->mounts[controller]), "/", name, NULL);
    struct cgroup *group = cgroup_new_cgroup(path);
    int result = group && cgroup_add_controller(group, CONTROLLER_NAMES[controller])
                     ? cgroup_create_cgroup(group, true)
                     : ECGINVAL;
    cgroup_free(&group);
    return result == 0 ||
           error_set(error, "cannot make a cgroup in %s: %s", ours, cgroup_strerror(result));
}
