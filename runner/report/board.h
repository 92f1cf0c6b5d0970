/* What skerry top shows, as rows of text. */
#pragma once

#include <jansson.h>

#include "conf/arena.h"
#include "conf/units.h"

typedef struct {
    const char *text;
    bool heading;
    const json_t *subject; /* a container, or a task that waits; or NULL */
} Row;

enum { BOARD_WAITS_MOST = 200 };

typedef struct Board Board;

Board *board_new(void);
void board_free(Board *board);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Board, board_free)

/* Takes over the answers to node.list and run.survey, and adds what each container really uses. */
void board_update(Board *board, json_t *nodes, json_t *survey);

const json_t *board_json(const Board *board);

/* The containers, and then the tasks that wait. */
size_t board_count_subjects(const Board *board);
const json_t *board_subject(const Board *board, size_t place);

/* An array of at most `height` of Row, which has the `chosen` subject if there is any room. */
GArray *board_rows(const Board *board, int height, size_t chosen, Arena *arena);
