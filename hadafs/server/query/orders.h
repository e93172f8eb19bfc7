/* Where a bridge takes hadash's orders. They run as `task->caller`, like any request. */
#pragma once

#include "hadafs/server/query/stream.h"

/* A short order. It may run twice, if a connection breaks. */
typedef int order_answerer(struct task *task, struct wire given, struct wire *answer);

/* A long one. `given` lasts only for the call. */
typedef int order_starter(struct task *task, struct wire given, struct stream **stream);

order_starter select_start, erase_start, check_start, jobs_start_ending;
order_answerer jobs_serve;

/* These serve MANAGE and START. */
int orders_answer(struct task *task);
int orders_start(struct task *task);
