/* Makes users' bytes, and Skerry's figures, fit for a terminal or for JSON. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

#define JSON_STYLE (JSON_COMPACT | JSON_REAL_PRECISION(15))

/* One line of valid UTF-8, with control characters written as escapes. */
char *text_printable(const char *text);

/* What is not UTF-8 becomes U+FFFD, and NULL becomes null. */
json_t *text_json(const char *text);

json_t *cores_json(int64_t millicores);
