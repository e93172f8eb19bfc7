/*
 * What is known of one user's job. Records of different servers, or of different times, merge into
 * one of the same bounded size. As JSON it is both the stored format and what a server sends.
 */
#pragma once

#include <jansson.h>

#include "lwfs/handshake.h"
#include "lwfs/record/meter.h"
#include "lwfs/record/ranking.h"
#include "lwfs/record/sketch.h"
#include "lwfs/record/timeline.h"

#define RECORD_VERSION 1

/* A job's name as record_text() gives it. */
#define JOB_TEXT_SIZE (4 * JOB_NAME_SIZE)

/* The programs' own calls in one direction, by their clients' notes. */
struct calls {
	uint64_t counts[WAYS][SIZE_CLASSES];
	uint64_t bytes[WAYS][SIZE_CLASSES];
	uint64_t jumps[WAYS];
	struct sketch processes;
	struct sketch files;

	/* Only where a process moved data in bulk, so that a common log makes no file shared. */
	struct sketch bulk_files;
	struct sketch bulk_pairs; /* of a process and a file */
};

struct job_record {
	char job[JOB_TEXT_SIZE];
	uid_t uid;
	struct meter served;
	struct timeline timeline;
	struct calls calls[DIRECTIONS];
	struct sketch all_nodes;

	struct ranking files; /* named as "lwfs/dir/file" */
	struct ranking processes;
	struct ranking programs;
	struct ranking nodes;
	struct ranking servers;
};

/* Copies `text`, escaped if it is not UTF-8, which is all that JSON can carry. */
void record_text(char *out, size_t size, const char *text);

/* NULL if memory ran out. */
struct job_record *job_record_new(uid_t uid, const char *job);
void job_record_free(struct job_record *record);

static inline void record_free_at_exit(struct job_record **record)
{
	job_record_free(*record);
}

#define AUTO_RECORD __attribute__((cleanup(record_free_at_exit)))

/* What `server` did for `node` at about that time, in milliseconds since the epoch. */
void record_add_served(struct job_record *record, const struct meter *meter, const char *server,
		       const char *node, uint64_t time);

/* `file` is the key of the note's file, and `name` is NULL if that is not known. */
void record_add_note(struct job_record *record, const struct usage_note *note, const char *node,
		     uint64_t file, const char *name);

void record_merge(struct job_record *record, const struct job_record *other);

/* The same for the next part of a job that may go on; see ranking_extend(). */
void record_extend(struct job_record *record, const struct job_record *later);

/*
 * What the job moved. A server writes each byte once, so that count holds even for a process that
 * was killed. What it reads may be read ahead and never used, so that count is the clients'.
 */
uint64_t record_bytes(const struct job_record *record, enum direction direction);

/* The name of the program that moved most, or "". */
const char *record_program(const struct job_record *record);

json_t *record_to_json(const struct job_record *record);

/* Gives -EPROTONOSUPPORT for another version, and -EBADMSG for anything else that is no record. */
int record_from_json(const json_t *object, struct job_record **record);
