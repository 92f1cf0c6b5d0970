/* Builds the sandboxes' seccomp filters, which deny the calls that harm the machine. */
#pragma once

#include <glib.h>
#include <seccomp.h>
#include <stdbool.h>

/* Both give the compiled program, for confine_load_filter. */
GBytes *filter_compile(bool strict, GError **error);
GBytes *filter_export(scmp_filter_ctx filter, GError **error);
