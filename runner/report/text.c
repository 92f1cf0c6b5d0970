/* Text for terminals and JSON. */
#include "runner/report/text.h"

#include "conf/units.h"

char *text_printable(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *line = g_string_new(NULL);
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(line, "\\x%02x", character);
        else
            g_string_append_unichar(line, character);
    }
    return g_string_free(line, false);
}

json_t *text_json(const char *text) {
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return valid ? json_string_nocheck(valid) : json_null();
}

json_t *cores_json(int64_t millicores) {
    return millicores % MILLICORES_PER_CORE ? json_real((double)millicores / MILLICORES_PER_CORE)
                                            : json_integer(millicores / MILLICORES_PER_CORE);
}
