/* What every fuzz target shares. A target checks that a refusal has a message, and that what is
 * accepted makes sense. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static inline char *fuzz_text(const uint8_t *data, size_t size) {
    return g_strndup(size ? (const char *)data : "", size);
}

static inline bool fuzz_accepted(bool accepted, const GError *error) {
    g_assert(accepted ? !error : error && *error->message);
    return accepted;
}
