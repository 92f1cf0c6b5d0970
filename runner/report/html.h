/* The HTML report: one file, with no script and nothing to fetch. */
#pragma once

#include "runner/store/record.h"

void html_write(GString *out, const Record *record);
