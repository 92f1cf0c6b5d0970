/* Help as a man page. */
#include <stdio.h>

#include "runner/help/help.h"

/* What roff would obey, or set as a character that no shell takes. */
static const char *const ESCAPES[G_MAXUINT8 + 1] = {
    ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
    ['`'] = "\\(ga", ['^'] = "\\(ha", ['~'] = "\\(ti",  ['\n'] = "\n\\&",
};

/* `before` and `after` are roff. No text can begin a request, since \& comes first. */
static void roff_print(const char *before, const char *text, const char *after) {
    printf("%s\\&", before);
    for (; *text; text++)
        printf("%s", ESCAPES[(guchar)*text] ?: (char[]){*text, 0});
    printf("%s", after);
}

/* A usage is a line for each form, and perhaps an empty line and some prose. */
static void usage_print(const char *usage) {
    g_auto(GStrv) halves = g_strsplit(usage, "\n\n", 2);
    g_auto(GStrv) forms = g_strsplit(halves[0], "\n", 0);
    puts(".SH SYNOPSIS");
    for (char **form = forms; *form; form++)
        roff_print("", g_strchug(*form), "\n.br\n");
    if (halves[1])
        roff_print(".SH DESCRIPTION\n", halves[1], "\n");
}

static void key_print(const Key *key) {
    g_autofree char *value = key_value_name(key);
    puts(".TP");
    if (key->letter)
        printf("\\fB\\-%c\\fR, ", key->letter);
    roff_print("\\fB\\-\\-", key->name, "\\fR");
    if (*value)
        roff_print(" \\fI", value, "\\fR");
    roff_print("\n", key->help, "\n");
    if (key->initial)
        roff_print("(default: ", key->initial, ")\n");
}

static void options_print(const OptionGroup *groups) {
    puts(".SH OPTIONS");
    for (const OptionGroup *group = groups; group->keys; group++) {
        if (group->title && !g_str_equal(group->title, "Options"))
            roff_print(".SS ", group->title, "\n");
        for (const Key *key = group->keys; key->name; key++)
            if (!key->flagless)
                key_print(key);
    }
    key_print(&HELP_KEY);
}

void help_man(const Topic *topic) {
    g_autofree char *name = topic_name(topic, '-');
    g_autofree char *title = g_ascii_strup(name, -1);
    printf(".TH %s 1 \"\" \"Skerry " SKERRY_VERSION "\" \"Skerry Manual\"\n.nh\n.ad l\n", title);
    printf(".SH NAME\n%s", name);
    roff_print(" \\- ", topic->command->summary, "\n");
    usage_print(topic->command->usage);
    if (topic->parts)
        puts(".SH COMMANDS");
    for (const HelpPart *part = topic->parts; part && part->name; part++) {
        roff_print(".TP\n\\fB", name, "\\-");
        roff_print("", part->name, "\\fR(1)\n");
        roff_print("", part->summary, "\n");
    }
    options_print(topic->groups);
    puts(".SH SEE ALSO");
    if (*topic->command->name)
        puts(".BR skerry (1).");
    puts("The whole manual starts at\n.I share/doc/skerry/README.md\n"
         "under the prefix where Skerry is installed, such as\n.IR /usr .");
}
