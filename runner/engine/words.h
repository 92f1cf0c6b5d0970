/* Makes the words that a task's evaluator is started with. */
#pragma once

#include "conf/variable.h"
#include "launch/message.h"

/* The launch must have its folders and files. Runtimes are sized later. */
Strings words_make(const Task *task, const Launch *launch, const Variables *variables, Arena *arena,
                   GError **error);

/* With each reference to a variable replaced. */
Strings words_expand(Strings given, const Variables *variables, Arena *arena, GError **error);
