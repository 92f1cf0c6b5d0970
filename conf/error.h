/* The one error domain. An error's code is an errno value, or 0 if no system call failed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Both return false, so that a caller can fail in one statement. */
bool error_set(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Ends the message with the text for errno. */
bool error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
