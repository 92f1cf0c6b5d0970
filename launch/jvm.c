/* JVMs. Left alone, one sizes its heap from the whole machine, and exits 0 when a thread other
 * than main runs out of it. */
#include "launch/jvm.h"

#include <inttypes.h>
#include <signal.h>

#include "conf/error.h"
#include "launch/runtime.h"
#include "sandbox/process.h"
#include "sandbox/pseudofile.h"

static const char *const OPTIONS_WITH_VALUE[] = {"-cp",
                                                 "-classpath",
                                                 "--class-path",
                                                 "-p",
                                                 "--module-path",
                                                 "--upgrade-module-path",
                                                 "--add-modules",
                                                 "--limit-modules",
                                                 "--add-exports",
                                                 "--add-opens",
                                                 "--add-reads",
                                                 "--patch-module",
                                                 "--enable-native-access",
                                                 "--source",
                                                 NULL};

static const char *const CLASSPATH_OPTIONS[] = {"-cp", "-classpath", "--class-path", NULL};

static void words_add_text(GPtrArray *words, const char *text, Arena *arena) {
    g_auto(GStrv) parsed = NULL;
    if (text && g_shell_parse_argv(text, NULL, &parsed, NULL))
        for (char **word = parsed; *word; word++)
            g_ptr_array_add(words, (char *)arena_copy(arena, *word));
}

static void words_add_file(GPtrArray *words, const Launch *launch, const char *name, Arena *arena) {
    g_autofree char *path = g_canonicalize_filename(
        name, launch->start == launch->dir ? launch->folder : launch->start);
    g_autofree char *text = NULL;
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && g_file_get_contents(path, &text, NULL, NULL))
        words_add_text(words, text, arena);
}

/* What follows the main class, jar or module is the program's own. */
static void options_add_command(GPtrArray *options, Strings command, const Launch *launch,
                                Arena *arena) {
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    for (Strings word = command + 1; *word; word++) {
        if (**word == '@')
            words_add_file(words, launch, *word + 1, arena);
        else
            g_ptr_array_add(words, (char *)arena_copy(arena, *word));
    }
    for (size_t i = 0; i < words->len; i++) {
        char *word = words->pdata[i];
        if (*word != '-' || g_str_equal(word, "-jar") || g_str_has_prefix(word, "--module="))
            return;
        g_ptr_array_add(options, word);
        if (g_str_has_prefix(word, "-XX:VMOptionsFile="))
            words_add_file(options, launch, strchr(word, '=') + 1, arena);
        i += g_strv_contains(OPTIONS_WITH_VALUE, word);
    }
}

/* In the order that the JVM reads them: the last wins. */
static GPtrArray *options_find(const Launch *launch, Arena *arena) {
    GPtrArray *options = g_ptr_array_new();
    words_add_text(options, launch_variable(launch, "JAVA_TOOL_OPTIONS"), arena);
    words_add_text(options, launch_variable(launch, "JDK_JAVA_OPTIONS"), arena);
    g_auto(GStrv) script = NULL;
    if (!launch->scripted)
        options_add_command(options, launch->command, launch, arena);
    else if (strings_count(launch->command) > 2 && g_str_equal(launch->command[1], "-c") &&
             g_shell_parse_argv(launch->command[2], NULL, &script, NULL) &&
             g_str_has_suffix(*script, "java"))
        options_add_command(options, (Strings)script, launch, arena);
    words_add_text(options, launch_variable(launch, "_JAVA_OPTIONS"), arena);
    return options;
}

/* The last option that matches one of two patterns, or NULL. */
static const char *option_last(const GPtrArray *options, const char *one, const char *other) {
    for (size_t i = options->len; i--;)
        if (g_pattern_match_simple(one, options->pdata[i]) ||
            (other && g_pattern_match_simple(other, options->pdata[i])))
            return options->pdata[i];
    return NULL;
}

static int64_t option_bytes(const char *option) {
    return option ? runtime_read_size(option + strcspn(option, "0123456789")) : 0;
}

static bool heap_size(Launch *launch, const GPtrArray *own, GPtrArray *added, Arena *arena,
                      GError **error) {
    const char *most = option_last(own, "-Xmx*", "-XX:MaxHeapSize=*");
    const char *least = option_last(own, "-Xms*", "-XX:InitialHeapSize=*");
    const char *share = option_last(own, "-XX:MaxRAMPercentage=*", NULL);
    int64_t grant = launch->limits.amount.memory_bytes;
    if (most)
        return launch_choose_heap(launch, most, option_bytes(most), error);
    if (option_bytes(least) > launch->heap_bytes &&
        !launch_choose_heap(launch, least, option_bytes(least), error))
        return false;
    if (!share) {
        g_ptr_array_add(added,
                        (char *)arena_printf(arena, "-Xmx%" PRId64 "k", launch->heap_bytes / KIB));
        return true;
    }
    g_ptr_array_add(added, (char *)arena_printf(arena, "-XX:MaxRAM=%" PRId64, grant));
    /* In a small grant, the JVM goes by this percentage instead. */
    if (!option_last(own, "-XX:MinRAMPercentage=*", NULL))
        g_ptr_array_add(added,
                        (char *)arena_printf(arena, "-XX:MinRAMPercentage%s", strchr(share, '=')));
    double part = g_ascii_strtod(strchr(share, '=') + 1, NULL) / 100;
    return launch_choose_heap(launch, share, (int64_t)((double)grant * part) / MIB * MIB, error);
}

static void command_extend(Launch *launch, GPtrArray *added, Arena *arena) {
    g_ptr_array_insert(added, 0, (char *)launch->command[0]);
    for (Strings word = launch->command + 1; *word; word++)
        g_ptr_array_add(added, (char *)*word);
    g_ptr_array_add(added, NULL);
    launch->command = arena_adopt(arena, g_ptr_array_steal(added, NULL));
}

/* The JVM knows quotes in this variable, but no backslash. */
static void environment_extend(Launch *launch, const GPtrArray *added, Arena *arena) {
    g_autoptr(GString) value = g_string_new(NULL);
    for (size_t i = 0; i < added->len; i++) {
        g_autoptr(GString) word = g_string_new(added->pdata[i]);
        g_string_replace(word, "'", "'\"'\"'", 0);
        g_string_append_printf(value, strpbrk(word->str, " \t\n'\"") ? "'%s' " : "%s ", word->str);
    }
    g_string_append(value, launch_variable(launch, "JAVA_TOOL_OPTIONS") ?: "");
    launch_set_variable(launch, "JAVA_TOOL_OPTIONS", g_strchomp(value->str), arena);
}

bool jvm_size(Launch *launch, Arena *arena, GError **error) {
    g_autoptr(GPtrArray) own = options_find(launch, arena);
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    if (!heap_size(launch, own, added, arena, error))
        return false;
    if (!option_last(own, "-XX:ActiveProcessorCount=*", NULL))
        g_ptr_array_add(added, (char *)arena_printf(arena, "-XX:ActiveProcessorCount=%" PRId64,
                                                    launch_processors(launch)));
    const char *exits = option_last(own, "-XX:?ExitOnOutOfMemoryError", NULL);
    launch->survives_oom = exits && g_str_has_prefix(exits, "-XX:-");
    if (!exits)
        g_ptr_array_add(added, "-XX:+ExitOnOutOfMemoryError");
    if (!option_last(own, "-Djava.io.tmpdir=*", NULL))
        g_ptr_array_add(added, (char *)arena_printf(arena, "-Djava.io.tmpdir=%s", launch->tmp));
    if (launch->scripted)
        environment_extend(launch, added, arena);
    else
        command_extend(launch, added, arena);
    return true;
}

static bool word_is_hostable(const char *word, GError **error) {
    if (g_str_equal(word, "-m") || g_pattern_match_simple("--module*", word) ||
        g_str_equal(word, "-p"))
        return error_set(error, "a class loader of its own can't hold modules (%s)", word);
    if (g_str_has_prefix(word, "-javaagent:"))
        return error_set(error, "an agent would outlive it, in its host (%s)", word);
    if (*word == '@')
        return error_set(error, "a file of options may name its class (%s)", word);
    return !g_str_has_suffix(word, ".java") || *word == '-' ||
           error_set(error, "%s is a source file, and a host compiles nothing", word);
}

bool jvm_split(Strings command, JavaCall *call, Arena *arena, GError **error) {
    const char **option = (const char **)arena_append(arena, command, NULL);
    *call = (JavaCall){option++};
    Strings word = command + 1;
    for (; *word && !call->main; word++) {
        bool jar = g_str_equal(*word, "-jar");
        bool path = jar || g_strv_contains(CLASSPATH_OPTIONS, *word);
        if (!word_is_hostable(*word, error))
            return false;
        if (path && word[1]) {
            call->classpath = *++word;
            call->main = jar ? "" : NULL;
        } else if (g_str_has_prefix(*word, "--class-path=") ||
                   g_str_has_prefix(*word, "-Djava.class.path=")) {
            call->classpath = strchr(*word, '=') + 1;
        } else if (**word != '-') {
            call->main = **word ? *word : " ";
        } else {
            *option++ = *word;
            if (word[1] && g_strv_contains(OPTIONS_WITH_VALUE, *word))
                *option++ = *++word;
        }
    }
    *option = NULL;
    call->args = word;
    return call->main || error_set(error, "its command names no class and no jar");
}

/* QUIT would kill a JVM that is still starting, or that was given -Xrs. */
static bool process_prints_stacks(pid_t pid) {
    Page status;
    pseudofile_read(process_folder(pid).text, "status", &status);
    uint64_t caught = g_ascii_strtoull(page_field(&status, "SigCgt:") ?: "", NULL, 16);
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
    g_autofree char *maps = NULL;
    return (caught >> (SIGQUIT - 1) & 1) && g_file_get_contents(path, &maps, NULL, NULL) &&
           strstr(maps, "/libjvm.so");
}

int jvm_request_stacks(void) {
    g_autoptr(GArray) pids = tree_list();
    int count = 0;
    for (size_t i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        count += process_prints_stacks(pid) && kill(pid, SIGQUIT) == 0;
    }
    return count;
}
