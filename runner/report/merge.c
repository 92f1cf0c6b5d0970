/* Merging. */
#include "runner/report/merge.h"

#include <expat.h>
#include <inttypes.h>

#include "conf/error.h"
#include "conf/input.h"
#include "runner/report/markup.h"

enum { LEVELS_MAX = 64 };

typedef struct {
    GString *head;
    GString *body;
    Tally tally;
} Suite;

typedef struct {
    XML_Parser parser;
    const char *name;
    const char *fault;
    GString *out;
    Tally tally;
    Suite suites[LEVELS_MAX];
    int suite_count;
    int inner;    /* the depth within the innermost suite */
    int dropping; /* the depth within an element that is left out */
    Tally present_case;
    bool improvised; /* that case stands for an error of the suite itself */
} Merger;

void tally_add(Tally *sum, Tally tally) {
    *sum = (Tally){sum->tests + tally.tests, sum->failures + tally.failures,
                   sum->errors + tally.errors, sum->skipped + tally.skipped};
}

void tally_write(GString *out, Tally tally) {
    g_string_append_printf(out,
                           " tests=\"%" PRId64 "\" failures=\"%" PRId64 "\" errors=\"%" PRId64
                           "\" skipped=\"%" PRId64 "\"",
                           tally.tests, tally.failures, tally.errors, tally.skipped);
}

static void merger_stop(Merger *merger, const char *fault) {
    merger->fault = fault;
    XML_StopParser(merger->parser, false);
}

/* What is in a namespace is left out, since its declaration may not come along. */
static void attributes_copy(GString *out, const char **attributes, Strings dropped) {
    for (; *attributes; attributes += 2)
        if (!strchr(*attributes, ':') && !g_str_equal(*attributes, "xmlns") &&
            !g_strv_contains(dropped, *attributes))
            markup_attribute(out, attributes[0], attributes[1]);
}

static void suite_open(Merger *merger, const char **attributes) {
    Suite *suite = &merger->suites[merger->suite_count++];
    *suite = (Suite){g_string_new("  <testsuite"), g_string_new(NULL)};
    const char *name = merger->name;
    for (const char **attribute = attributes; *attribute; attribute += 2)
        name = g_str_equal(*attribute, "name") ? attribute[1] : name;
    markup_attribute(suite->head, "name", name);
    attributes_copy(suite->head, attributes,
                    (const char *[]){"name", "tests", "failures", "errors", "skipped", NULL});
}

static void suite_close(Merger *merger) {
    Suite *suite = &merger->suites[--merger->suite_count];
    if (suite->tally.tests) {
        tally_write(suite->head, suite->tally);
        g_string_append_printf(merger->out, "%s>\n%s  </testsuite>\n", suite->head->str,
                               suite->body->str);
        tally_add(&merger->tally, suite->tally);
    }
    g_string_free(suite->head, true);
    g_string_free(suite->body, true);
}

static void child_open(Merger *merger, const char *name, const char **attributes) {
    GString *body = merger->suites[merger->suite_count - 1].body;
    Tally *tally = &merger->present_case;
    if (!merger->inner && (g_str_equal(name, "error") || g_str_equal(name, "failure"))) {
        child_open(merger, "testcase", (const char *[]){"name", merger->name, NULL});
        merger->improvised = true;
    }
    if (!merger->inner)
        *tally = (Tally){.tests = g_str_equal(name, "testcase")};
    if (merger->inner == 1 && tally->tests && !tally->failures && !tally->errors) {
        tally->failures = g_str_equal(name, "failure");
        tally->errors = g_str_equal(name, "error");
        tally->skipped =
            (tally->skipped || g_str_equal(name, "skipped")) && !tally->failures && !tally->errors;
    }
    g_string_append_printf(body, "%s<%s", merger->inner++ ? "" : "    ", name);
    attributes_copy(body, attributes, (const char *[]){NULL});
    g_string_append_c(body, '>');
}

static void element_open(void *context, const char *name, const char **attributes) {
    Merger *merger = context;
    bool suite = g_str_equal(name, "testsuite") || g_str_equal(name, "testsuites");
    if (!suite && !merger->suite_count)
        merger_stop(merger, "it starts with neither <testsuite> nor <testsuites>");
    else if (merger->suite_count + merger->inner + merger->dropping >= LEVELS_MAX)
        merger_stop(merger, "it is nested deeper than the limit of 64 levels");
    else if (merger->dropping || strchr(name, ':'))
        merger->dropping++;
    else if (suite && !merger->inner)
        suite_open(merger, attributes);
    else
        child_open(merger, name, attributes);
}

static void element_close(void *context, const char *name) {
    Merger *merger = context;
    if (merger->fault)
        return;
    Suite *suite = &merger->suites[merger->suite_count - 1];
    if (merger->dropping) {
        merger->dropping--;
    } else if (!merger->inner) {
        suite_close(merger);
    } else {
        g_string_append_printf(suite->body, "</%s>%s", name, --merger->inner ? "" : "\n");
        if (!merger->inner)
            tally_add(&suite->tally, merger->present_case);
    }
    if (merger->improvised && merger->inner == 1) {
        merger->improvised = false;
        element_close(merger, "testcase");
    }
}

static void text_copy(void *context, const char *text, int size) {
    const Merger *merger = context;
    if (merger->inner && !merger->dropping)
        markup_text(merger->suites[merger->suite_count - 1].body, text, size);
}

static void doctype_open(void *merger, const char *name, const char *system, const char *public,
                         int has_declarations) {
    (void)name, (void)system, (void)public;
    if (has_declarations)
        merger_stop(merger, "it has declarations of its own, which could expand without limit");
}

bool merge_suites(const char *text, size_t size, const char *name, GString *out, Tally *tally,
                  GError **error) {
    if (size > INPUT_MAX_BYTES)
        return error_set(error, "it is larger than the limit of %s",
                         size_format(INPUT_MAX_BYTES).text);
    size_t start = out->len;
    Merger merger = {XML_ParserCreate(NULL), name, .out = out};
    XML_SetUserData(merger.parser, &merger);
    XML_SetElementHandler(merger.parser, element_open, element_close);
    XML_SetCharacterDataHandler(merger.parser, text_copy);
    XML_SetStartDoctypeDeclHandler(merger.parser, doctype_open);
    bool whole = XML_Parse(merger.parser, text ?: "", (int)size, true) == XML_STATUS_OK ||
                 error_set(error, "line %lu: %s", XML_GetCurrentLineNumber(merger.parser),
                           merger.fault ?: XML_ErrorString(XML_GetErrorCode(merger.parser)));
    XML_ParserFree(merger.parser);
    while (merger.suite_count)
        suite_close(&merger);
    if (whole)
        tally_add(tally, merger.tally);
    else
        g_string_truncate(out, start);
    return whole;
}
