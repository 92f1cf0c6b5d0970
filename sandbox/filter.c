/* The default sandbox's seccomp filter. */
#include "sandbox/filter.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "conf/error.h"

/* ptrace is not here: debuggers need it, and so does AddressSanitizer's leak check. */
static const char *const DENIED[] = {
    /* mounts */
    "mount", "umount", "umount2", "pivot_root", "open_tree", "move_mount", "fsopen", "fsconfig",
    "fsmount", "fspick", "mount_setattr",
    /* the kernel */
    "init_module", "finit_module", "delete_module", "reboot", "kexec_load", "kexec_file_load",
    "bpf", "swapon", "swapoff", "acct", "iopl", "ioperm", "open_by_handle_at",
    /* the clock and the machine's name */
    "settimeofday", "stime", "clock_settime", "clock_settime64", "adjtimex", "clock_adjtime",
    "clock_adjtime64", "sethostname", "setdomainname",
    /* keyrings */
    "add_key", "request_key", "keyctl"};

/* Each can type into the terminal that Skerry was started from. */
static const unsigned long DENIED_IOCTLS[] = {TIOCSTI, TIOCLINUX};

/* Without these, a 32-bit program would be killed at its first call. */
static int architectures_add(scmp_filter_ctx filter) {
    switch (seccomp_arch_native()) {
    case SCMP_ARCH_X86_64:
        return seccomp_arch_add(filter, SCMP_ARCH_X86) ?: seccomp_arch_add(filter, SCMP_ARCH_X32);
    case SCMP_ARCH_AARCH64:
        return seccomp_arch_add(filter, SCMP_ARCH_ARM);
    default:
        return 0;
    }
}

static int rules_add(scmp_filter_ctx filter) {
    /* clone3 can start a child in another cgroup. ENOSYS makes libc fall back to clone. */
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    for (size_t i = 0; !result && i < G_N_ELEMENTS(DENIED); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
                                  seccomp_syscall_resolve_name(DENIED[i]), 0);
    /* The kernel ignores the upper half of the request, so the filter must too. */
    for (size_t i = 0; !result && i < G_N_ELEMENTS(DENIED_IOCTLS); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, DENIED_IOCTLS[i]));
    return result;
}

GBytes *filter_compile(GError **error) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int fd = memfd_create("filter", MFD_CLOEXEC);
    int result = !filter || fd < 0
                     ? -errno
                     : architectures_add(filter) ?: rules_add(filter) ?: seccomp_export_bpf(filter, fd);
    seccomp_release(filter);
    g_autoptr(GMappedFile) program = NULL;
    errno = -result;
    if (result)
        error_set_errno(error, "cannot build the seccomp filter");
    else
        program = g_mapped_file_new_from_fd(fd, false, error);
    close(fd);
    return program ? g_mapped_file_get_bytes(program) : NULL;
}
