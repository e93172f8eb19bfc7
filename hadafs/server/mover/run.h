/*
 * A run is one pass of a task over its source. Its thread walks the directories, breadth first,
 * while lanes take the files to the members. Then it deletes, makes the hard links, and gives the
 * directories their attributes.
 */
#pragma once

#include <uthash.h>

#include "hadafs/server/mover/batch.h"
#include "hadafs/server/mover/stages.h"
#include "hadafs/server/mover/subjects.h"

/* A directory of the destination, and those of the source that go into it. It owns all paths. */
struct folder {
	struct file_ref to; /* with inode number 0 if only a dry run has "made" it */
	char *relative;	    /* from the top of the transfer */
	struct file_ref *from;
	size_t from_count;
	struct attr attr; /* of the first, unless its mode is 0 */
	bool is_new;
	bool is_fresh; /* all in it may have changed since the last run */
	bool is_touched;
};

/* A name that is dealt with later. It owns the subject's name. */
struct transfer {
	struct folder *folder;
	struct subject subject;
};

struct transfers {
	struct transfer *each;
	size_t count;
};

/* A file with several names. The first is copied, and the others become links to that. */
struct linked {
	struct file_id id;
	struct transfers names;
	bool has_arrived;
	UT_hash_handle hh;
};

/* What a drain knows from its last run. */
struct memory {
	time_t since;	/* nothing with an older ctime needs a look; 0 at first */
	uint64_t *open; /* but for these files; sorted */
	size_t open_count;
	uint64_t top; /* the directory that its path led to */
};

static inline int compare_numbers(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

struct run {
	struct stage *stage;
	const struct staging *staging;
	uint64_t id;
	struct sides sides;
	const struct memory *memory;
	const char *new_name; /* for a lone file that is copied under another */
	struct spot destination;
	char **parents; /* the paths of the directories that the sources are in */
	size_t parent_count;

	struct folder **folders;
	size_t folder_count;
	struct transfers extraneous;
	struct transfers blocked; /* by a directory that --delete takes away */
	struct lanes *lanes;

	/* These are under the mover's mutex. */
	struct linked *linked;
	struct memory next_memory;
	struct buffer notes; /* of a detached task */
	uint64_t failures;
	bool source_failed, lost_a_server;
};

/* run.c */
void run_work(struct run *run);
void run_free(struct run *run);

/* The path is `name` in `directory`, from the root of the source's or destination's file system. */
void run_note(struct run *run, enum note_kind kind, const char *directory, const char *name);
void run_complain(struct run *run, bool of_source, const char *directory, const char *name,
		  const char *cause);

/* These two do nothing for 0, and return the error. */
int source_fails(struct run *run, const char *directory, const char *name, int error);
int destination_fails(struct run *run, const char *directory, const char *name, int error);

void transfers_add(struct transfers *transfers, struct folder *folder,
		   const struct subject *subject);

static inline const char *new_name_of(const struct run *run, const struct subject *subject)
{
	return run->new_name ?: subject->name;
}

/* operands.c: one that means a directory's content goes to `top`, and any other to `entries`. */
void find_source(struct run *run, const char *path, struct folder *top, struct listing *entries);

/* Comes after those. It makes the directory, if need be. */
int find_destination(struct run *run, struct folder *top, const struct listing *entries);

/* walk.c: says whether it found the destination and a source. */
bool walk(struct run *run);

/* Sends a file on its way, or notes it as a further name of one. */
void walk_send(struct run *run, struct folder *folder, const struct subject *subject,
	       uint32_t flags);

/* In the destination. It may be there already. */
int make_directory(struct run *run, struct file_ref parent, const char *name, uint32_t mode,
		   struct attr *made);

/* Lets the user change a directory of theirs. */
void open_up(struct run *run, struct file_ref directory, const struct attr *attr);

/* lanes.c */
void lanes_open(struct run *run);
void lanes_add(struct run *run, const struct folder *folder, const struct subject *subject,
	       uint32_t flags);

/* Returns when all that was added has been dealt with. */
void lanes_flush(struct run *run);
void lanes_close(struct run *run);

/* finish.c */
void delete_extraneous(struct run *run);
void make_links(struct run *run);
void finish_folders(struct run *run);
