/* A command's visit to a run, which may be live or finished. */
#pragma once

#include "runner/commands/options.h"
#include "runner/protocol/client.h"
#include "runner/store/recorder.h"

enum { VISIT_PATIENCE_MS = 5000 };

typedef struct {
    Arena *arena;
    Strings words;   /* that are not options */
    const char *run; /* as typed, and then its folder */
    bool json;
    Client *client; /* NULL unless it is live */
    bool mute;      /* it is live, but did not answer */
    EventReader *reader;
    Recorder *recorder;
    const Record *record; /* NULL until it is read */
} Visit;

/* What JOB[/TASK[.INDEX]] names. */
typedef struct {
    const JobRecord *job;
    const char *copies; /* TASK or TASK.INDEX; NULL for all */
} Target;

extern const Key VISIT_KEYS[], VISIT_JSON_KEYS[];

void visit_close(Visit *visit);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Visit, visit_close)

/* Reads the command line, with VISIT_KEYS among its `groups` and from `least` to `most` words, and
 * finds the run. False with no error if help was asked for. */
bool visit_open(Visit *visit, const Command *command, const OptionGroup *groups, char **words,
                size_t least, size_t most, GError **error);

/* Waits, though not for ever, until a live run has written all that has happened. */
void visit_sync(Visit *visit);

/* Brings its record up to date. */
bool visit_read(Visit *visit, GError **error);

/* Waits a moment for more to happen. Once the run has ended, it has no client. */
void visit_linger(Visit *visit);

/* The record must have been read. In a run of one job, JOB/ may be left out. */
bool visit_find(const Visit *visit, const char *word, Target *target, GError **error);
bool visit_find_job(const Visit *visit, const char *word, const JobRecord **job, GError **error);

/* Its CopyRecords, as far as they have had containers or verdicts. */
GPtrArray *target_list(const Target *target);

/* Fails if the run is not live. Takes over `params`. */
json_t *visit_call(const Visit *visit, const char *method, json_t *params, GError **error);
