/* Writes events as lines of JSON: to the run's folder, and to one more place if asked. */
#pragma once

#include "runner/engine/event.h"
#include "runner/engine/signals.h"
#include "runner/store/event_reader.h"

typedef struct EventLog EventLog;

/* `extra` may be NULL, or "-" for stdout. What the files hold stays until event_log_begin. */
EventLog *event_log_open(const char *run, const char *extra, const Signals *signals,
                         GError **error);
bool event_log_begin(EventLog *log, GError **error);
void event_log_free(EventLog *log);

void event_log_add(EventLog *log, const Event *event);
void event_log_add_json(EventLog *log, const json_t *event);

/* A reader of the events that are yet to come. */
EventReader *event_log_follow(const EventLog *log, GError **error);

/* As outlet_flush and outlet_check. */
bool event_log_flush(EventLog *log);
bool event_log_check(const EventLog *log, GError **error);
