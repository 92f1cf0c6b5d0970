/* Help as text, for a terminal. */
#include <stdio.h>

#include "runner/help/help.h"

enum { HELP_COLUMN = 28 };

static void key_print(const Key *key) {
    g_autofree char *value = key_value_name(key);
    char letter[] = {'-', key->letter, ',', 0};
    int width = printf("  %-3s --%s %s", key->letter ? letter : "", key->name, value);
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s", HELP_COLUMN - width, "", key->help);
    if (key->initial)
        printf(" (default: %s)", key->initial);
    putchar('\n');
}

static void parts_print(const HelpPart *parts) {
    int width = 0;
    for (const HelpPart *part = parts; part->name; part++)
        width = MAX(width, *part->words ? (int)strlen(part->words) + 2 : 0);
    putchar('\n');
    for (const HelpPart *part = parts; part->name; part++)
        printf("  %-8s %-*s%s\n", part->name, width, part->words, part->summary);
}

void help_text(const Topic *topic) {
    printf("usage: %s\n", topic->command->usage);
    if (topic->parts)
        parts_print(topic->parts);
    for (const OptionGroup *group = topic->groups; group->keys; group++) {
        if (group->title)
            printf("\n%s:\n", group->title);
        for (const Key *key = group->keys; key->name; key++)
            if (!key->flagless)
                key_print(key);
    }
    key_print(&HELP_KEY);
}
