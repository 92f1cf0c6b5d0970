/* Builds the default sandbox's seccomp filter, which denies the calls that harm the machine. */
#pragma once

#include <glib.h>

/* The compiled program, for confine_load_filter. */
GBytes *filter_compile(GError **error);
