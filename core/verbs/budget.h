/*
 * What a client process has locked for bulk data. That gets half of the memlock limit, so that the
 * other half is there for connections, and for the program.
 */
#pragma once

#include "core/verbs/library.h"

/* As ibv_reg_mr(), but gives NULL too if the budget is spent. */
struct ibv_mr *budget_register(struct ibv_pd *domain, void *place, size_t length, int access);

/* Ends `*registration`, if there is one, and clears it. */
int budget_deregister(struct ibv_mr **registration);

/* Counts other memory, which can no longer be unlocked. */
void budget_forfeit(size_t length);
