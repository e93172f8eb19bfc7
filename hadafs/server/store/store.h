/*
 * What one member keeps on its SSD: the names that hash to it, the records of the files whose home
 * it is, and pieces of files' content. A store trusts its callers and never asks another member.
 */
#pragma once

#include <errno.h>
#include <stdatomic.h>

#include "hadafs/server/hadafs.h"
#include "hadafs/server/store/db.h"
#include "hadafs/server/store/departures.h"
#include "lwfs/server/sharing/vitals.h"

struct store {
	unsigned number;
	bool is_new; /* it was made at this start */
	int directory;
	int data; /* the directory of the pieces */
	struct db *db;

	/* For every change to the tables, and for what follows. Reading them needs none. */
	pthread_mutex_t mutex;
	struct prepared *prepared;
	atomic_uint prepared_count;
	struct hold *holds;
	struct hold *unpublished;
	struct doomed *doomed;
	struct pin *pins;
	struct expected *expected;
	uint64_t unused_from[GROUP_MEMBERS_MAX]; /* by an id's giver; 0 while it is not known */
	_Atomic uint64_t roll; /* the id of the roll call that is due, or 0; see mesh/roll.h */
	uint64_t unsure_until; /* the mounts that it was a bridge for may yet come back */
	uint64_t moving_time;  /* that a mount may take to go to another bridge */
	uint64_t lease_time;

	/* See membership.h. */
	_Atomic uint64_t id;
	const struct map *_Atomic map;
	struct kept_map *maps;

	_Atomic uint64_t moves;	   /* changes whenever a name or a record comes or goes */
	_Atomic uint64_t departed; /* a count of pieces */
	struct gate gates[GATES];
	struct quotas *quotas;

	pthread_mutex_t numbering;
	uint64_t last_id, reserved_id;
	uint64_t stamps[32]; /* random, and drawn together */
	size_t stamps_left;

	size_t buffer_size;
	_Atomic int64_t allowance; /* bytes that may be written before looking at the disk again */
	_Atomic int64_t room;	   /* as last seen, less the reserve */
	_Atomic int64_t reserve;
	_Atomic int64_t promised; /* to those who write by a descriptor */
	_Atomic int64_t lapsed;	  /* of that since the last look, and so perhaps written */

	struct vitals vitals;
};

int store_open(const struct hadafs_settings *settings, struct store *store,
	       struct problem *problem);
void store_close(struct store *store);

int store_start_numbering(struct store *store);

/* A number that no member has given before, for a file or a transaction. */
uint64_t store_new_id(struct store *store);
unsigned id_giver(uint64_t id);

/* Such a number, with a stamp that can't be guessed. */
struct file_id store_new_file_id(struct store *store);

/*
 * Members give ids in order, so most new files' lie past all that have a record here, and need no
 * get. The caller of these holds the mutex, and notes each record that it adds.
 */
bool store_surely_lacks(struct store *store, uint64_t file);
void store_note_record(struct store *store, uint64_t file);

/* Looks at the disk. RocksDB can't survive a full one, so `stats` leaves a reserve out. */
int store_measure(struct store *store, struct fs_stats *stats);

/* The room that is not promised. It looks at the disk unless there is surely `wanted`. */
uint64_t store_spare_room(struct store *store, uint64_t wanted);

/* These give -ENOSPC before the reserve is touched, or for metadata before half of it is gone. */
int store_charge(struct store *store, uint64_t bytes);
int store_admit_metadata(struct store *store);

/* A missing name gives -ENOENT, a missing record -ESTALE, and a missing share an empty one. */
int store_get_target(struct store *store, struct name name, struct target *target);
int store_get_summary(struct store *store, uint64_t file, struct summary *summary);
int store_get_record(struct store *store, uint64_t file, struct record *record);
int store_get_share(struct store *store, uint64_t directory, struct share *share);

/* These add to the batch. */
void store_put_record(struct store *store, enum table table, const struct record *record);
void store_put_share(struct store *store, uint64_t directory, struct share share);

/* Forgets the directories that were removed so long ago that no request for them can be left. */
void store_forget_removed(struct store *store);

/* What has gone to another member gives this. Its record tells where a piece is now. */
#define EMOVED ENOLINK

/* The clock that the kernel stamps pieces with. */
struct timespec file_time_now(void);

/* Ends the process at once if $HADAFS_CRASH_AT names this point, to test recovery. */
void crash_point(const char *name);
