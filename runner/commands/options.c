/* Options. */
#include "runner/commands/options.h"

#include <getopt.h>
#include <stdio.h>

#include "conf/error.h"

enum { OPTIONS_MOST = 96, CODE_LONG = 256, HELP_COLUMN = 28 };

/* getopt's view of the tables. A long option's code is CODE_LONG plus its place. */
typedef struct {
    int count;
    const Key *keys[OPTIONS_MOST];
    const OptionGroup *groups[OPTIONS_MOST];
    const char *names[OPTIONS_MOST + 1];
    struct option longs[OPTIONS_MOST + 1];
    char letters[2 * OPTIONS_MOST + 3];
} Table;

static const Key HELP_KEY = {"help", 'h', KEY_SWITCH, .help = "show this help"};

static const char *const TYPE_WORDS[] = {
    [KEY_SWITCH] = "",        [KEY_SIZE] = "SIZE",  [KEY_TIME] = "TIME", [KEY_CORES] = "N",
    [KEY_COUNT] = "N",        [KEY_TEXT] = "TEXT",  [KEY_PATH] = "PATH", [KEY_PATHS] = "PATH",
    [KEY_ENV] = "NAME=VALUE", [KEY_TEXTS] = "TEXT",
};

static void key_print(const Key *key) {
    g_autofree char *choices = key->choices ? g_strjoinv("|", (char **)key->choices) : NULL;
    char letter[] = {'-', key->letter, ',', 0};
    int width = printf("  %-3s --%s %s", key->letter ? letter : "", key->name,
                       choices ?: key->placeholder ?: TYPE_WORDS[key->type]);
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s", HELP_COLUMN - width, "", key->help);
    if (key->initial)
        printf(" (default: %s)", key->initial);
    putchar('\n');
}

static void help_print(const Command *command, const OptionGroup *groups) {
    printf("usage: %s\n", command->usage);
    for (const OptionGroup *group = groups; group->keys; group++) {
        if (group->title)
            printf("\n%s:\n", group->title);
        for (const Key *key = group->keys; key->name; key++)
            if (!key->flagless)
                key_print(key);
    }
    key_print(&HELP_KEY);
}

static void table_add(Table *table, const Key *key, const OptionGroup *group) {
    int place = table->count++;
    g_assert(place < OPTIONS_MOST);
    bool valued = key->type != KEY_SWITCH;
    table->keys[place] = key;
    table->groups[place] = group;
    table->names[place] = key->name;
    table->longs[place] = (struct option){key->name, valued, NULL, CODE_LONG + place};
    g_strlcat(table->letters, (char[]){key->letter, valued ? ':' : 0, 0}, sizeof table->letters);
}

static int table_find(const Table *table, int code) {
    for (int place = 0; code && place < table->count; place++)
        if (code == CODE_LONG + place || code == table->keys[place]->letter)
            return place;
    return -1;
}

static bool option_refuse(const Command *command, const Table *table, const char *typed,
                          GError **error) {
    const char *nearest = word_nearest(typed + strspn(typed, "-"), table->names);
    if (nearest)
        return error_set(error, "unknown option %s (did you mean --%s?)", typed, nearest);
    return error_set(error, "unknown option %s. Try `skerry %s --help`.", typed, command->name);
}

/* An abbreviation is refused, since a later option could make it ambiguous. */
static bool option_take(const Command *command, const Table *table, int code, const char *word,
                        const KeyScope *scope, GError **error) {
    bool faulty = code == '?' || code == ':';
    int place = table_find(table, faulty ? optopt : code);
    bool is_long = g_str_has_prefix(word, "--");
    g_autofree char *typed = g_strndup(word, strcspn(word, "="));
    if (place < 0 || (is_long && !g_str_equal(typed + 2, table->names[place])))
        return option_refuse(command, table, typed, error);
    const Key *key = table->keys[place];
    if (faulty)
        return error_set(error, "--%s %s", key->name,
                         code == ':' ? "needs a value" : "takes no value");
    const OptionGroup *group = table->groups[place];
    if (group->given) {
        g_ptr_array_add(group->given, (Key *)key);
        g_ptr_array_add(group->given, optarg);
    }
    if (key_set(key, group->target, optarg, scope, error))
        return true;
    if (is_long)
        g_prefix_error(error, "--%s: ", key->name);
    else
        g_prefix_error(error, "-%c (--%s): ", key->letter, key->name);
    return false;
}

char **options_parse(const Command *command, const OptionGroup *groups, char **words,
                     const KeyScope *scope, GError **error) {
    Table table = {.letters = "+:"};
    bool help = false;
    table_add(&table, &HELP_KEY, &(OptionGroup){.target = &help});
    for (const OptionGroup *group = groups; group->keys; group++)
        for (const Key *key = group->keys; key->name; key++)
            if (!key->flagless)
                table_add(&table, key, group);
    int count = (int)g_strv_length(words);
    for (optind = 0; !help;) {
        const char *word = words[MAX(optind, 1)];
        int code = getopt_long(count, words, table.letters, table.longs, NULL);
        if (code < 0)
            return words + optind;
        if (!option_take(command, &table, code, word, scope, error))
            return NULL;
    }
    help_print(command, groups);
    return NULL;
}

Strings options_parse_mixed(const Command *command, const OptionGroup *groups, char **words,
                            size_t most, Arena *arena, GError **error) {
    Strings plain = arena_adopt(arena, g_new0(const char *, 1));
    for (char **rest; (rest = options_parse(command, groups, words, &(KeyScope){arena}, error));
         words = rest) {
        bool ended = !*rest || (rest > words + 1 && g_str_equal(rest[-1], "--"));
        plain = ended ? arena_join(arena, plain, (Strings)rest) : arena_append(arena, plain, *rest);
        if (strings_count(plain) > most) {
            error_set(error, "\"%s\" is one word too many. Try `skerry %s --help`.", plain[most],
                      command->name);
            return NULL;
        }
        if (ended)
            return plain;
    }
    return NULL;
}
