/* Copies and removes whole trees of files. Neither follows a symbolic link inside the tree. */
#pragma once

#include <fts.h>
#include <stdbool.h>

#include "conf/arena.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

/* Copies a file or folder, with its permissions, to the new path `to`. The folders in `skipped`
 * are left out wherever they turn up. */
bool folder_copy(const char *from, const char *to, Strings skipped, GError **error);

/* Removes it even if its owner made parts of it unreadable. Stays on one file system. True if it is
 * gone. */
bool folder_remove(const char *path);
