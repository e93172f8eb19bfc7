/*
 * A store's side of a change. One that is all its own runs at once. For one that spans members it
 * first prepares: it checks its steps and records them, and from then on whatever they touch gives
 * -EBUSY to everyone, across restarts too, until it hears the outcome.
 */
#pragma once

#include "hadafs/server/store/steps.h"

/* `tag` is that of the map by which the steps were planned. */
int ledger_run(struct store *store, uint64_t tag, struct wire steps);

/* The caller syncs before it tells anyone. All three may be repeated. */
int ledger_prepare(struct store *store, uint64_t transaction, uint64_t tag, struct wire steps);
void ledger_commit(struct store *store, uint64_t transaction);
void ledger_abort(struct store *store, uint64_t transaction);

/* Give -EBUSY while the answer hangs on a transaction. */
int ledger_check_name(struct store *store, struct name name);
int ledger_check_file(struct store *store, uint64_t file);

/* The same for a record that may be leaving or coming. The caller holds the mutex. */
int ledger_check_home(struct store *store, uint64_t file);

/* The same for any transaction that was not planned by the store's present map. */
int ledger_check_epoch(struct store *store);

/* The same, but unless names are moving only for transactions that are slow to end: a listing may
 * overlap any other. */
int ledger_check_directory(struct store *store, uint64_t directory);

/* Lists transactions whose outcome is overdue, and returns how many. */
size_t ledger_list_overdue(struct store *store, uint64_t *transactions, size_t room);

int ledger_load(struct store *store);
void ledger_free(struct store *store);
