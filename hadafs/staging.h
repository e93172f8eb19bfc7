/*
 * What hadash and a mover say to each other, under ORDER_STAGE. docs/staging.md has the layouts.
 * Strings that were read point into the bytes that they came from.
 */
#pragma once

#include <limits.h>

#include "core/codec.h"
#include "core/util.h"

#define STAGE_VERSION 1

enum stage_verb {
	STAGE_START = 1, /* a staging follows */
	STAGE_LIST,	 /* gives how many servers did not answer, u32, and the next tallies */
	STAGE_WATCH,	 /* gives the tally, and the notes from `position` on */
	STAGE_CANCEL,	 /* and then as STAGE_WATCH */
	STAGE_ATTEND,	 /* as STAGE_WATCH, by the command that the task ends with */
};

/* The data of ORDER_STAGE starts with this. */
struct stage_request {
	uint32_t version;
	uint32_t verb;
	uint64_t task;	   /* hadash picks the id, so that it can ask again */
	uint64_t position; /* in bytes */
	uint32_t server;   /* to ask first */
};

#define STAGE_REQUEST_SIZE 28

void code_stage_request(struct codec codec, struct stage_request *request);

#define TASK_ID_DIGITS 12
#define TASK_ID_MAX ((UINT64_C(1) << 4 * TASK_ID_DIGITS) - 1)
#define TASKS_PER_USER 64 /* that have not ended, on one server */
#define STAGING_SIZE_MAX (512 * KIB)
#define EXCLUDES_MAX 1000
#define RATE_MIN (16 * KIB)

enum staging_kind {
	STAGING_IN = 1,
	STAGING_OUT,
	STAGING_DRAIN,
};

enum {
	STAGING_DRY_RUN = 1 << 0,
	STAGING_DELETE = 1 << 1,
	STAGING_CHECKSUM = 1 << 2,
	STAGING_MOVE = 1 << 3,
	STAGING_DETACH = 1 << 4,
	STAGING_VERBOSE = 1 << 5,
	STAGING_LACKS_SOURCE = 1 << 6, /* the user named one more, which hadash could not place */
};

struct texts {
	uint32_t count;
	const char **each;
};

/* Paths are from their file system's root, as typed: with any links, "..", and final slash. */
struct staging {
	uint32_t kind;
	uint32_t flags;
	uint32_t umask; /* for a destination that stands for no directory of the source */
	uint64_t rate;	/* bytes a second; 0 for no limit */

	/* Where the user has the two roots, for messages and for links that are absolute. */
	const char *hadafs_root, *global_root;

	const char *destination;
	struct texts sources, excludes;
};

/* Reading fails for a staging that can't be carried out, and needs staging_free() in any case. */
void code_staging(struct codec codec, struct staging *staging);
void staging_free(struct staging *staging);

/* Why these flags don't go together, or NULL. */
const char *staging_conflict(uint32_t flags);

enum task_state {
	TASK_RUNNING = 1,
	TASK_WAITING, /* for a server, or for an earlier task that does the same */
	TASK_DONE,
	TASK_FAILED,
	TASK_CANCELLED,
};

enum walk_phase {
	WALK_STARTING,
	WALK_COUNTING, /* its source and its destination were found */
	WALK_COUNTED,  /* `files` and `bytes` are complete */
};

struct tally {
	uint64_t id;
	uint32_t uid, kind, flags, state;
	uint32_t server;
	uint32_t phase;
	uint64_t started, ended;

	/* Found in the source, and dealt with. Directories do not count. */
	uint64_t files, files_done, bytes, bytes_done;
	uint64_t files_copied, bytes_copied, deleted, failures;

	/* A drain's looks at its directory, and the files that the last found open. */
	uint64_t rounds, open_files;

	uint32_t source_count;
	const char *source, *destination;
};

void code_tally(struct codec codec, struct tally *tally);

static inline bool tally_has_ended(const struct tally *tally)
{
	return tally->state >= TASK_DONE;
}

enum note_kind {
	NOTE_FAILURE = 1,
	NOTE_COPY,
	NOTE_DELETE,
};

struct note {
	uint32_t kind;
	const char *path;
	const char *cause; /* of a failure */
};

#define NOTE_SIZE_MAX ((size_t)UINT16_MAX)

void code_note(struct codec codec, struct note *note);
