/* Copies and removes whole trees of files. Neither follows a symbolic link inside the tree. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Copies a file or folder, with its permissions, to the new path `to`. The folder `skipped` is left
 * out wherever it turns up. */
bool folder_copy(const char *from, const char *to, const char *skipped, GError **error);

/* Removes it even if its owner made parts of it unreadable. Stays on one file system. True if it is
 * gone. */
bool folder_remove(const char *path);
