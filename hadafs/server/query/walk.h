/*
 * A bridge's walk through a tree, for a user. It goes through the directories level by level, and
 * checks the user's rights to each. Whenever it has enough of them, every member looks through its
 * own tables for their files, all at the same time.
 */
#pragma once

#include "hadafs/queries.h"
#include "hadafs/server/query/stream.h"

struct branch {
	struct found file;
	char *path;
	uint32_t depth;
	uint32_t number, parent; /* by the order of visits */
	uint64_t entries, directories;
	bool is_open; /* the walk goes into it */
};

struct walk;

struct walk_visitor {
	/* A directory, complete, before anything in it. */
	void (*directory)(struct walk *walk, struct task *task, const struct branch *branch);

	/* Any other file that the filter might act on. `name` lasts until the next pause(). */
	void (*file)(struct walk *walk, struct task *task, const struct branch *branch,
		     const char *name, struct found *file);

	/* These two may be NULL. */
	void (*sum)(struct walk *walk, const struct sum *sum);
	void (*pause)(struct walk *walk, struct task *task);
};

struct branches {
	size_t count, room;
	struct branch *each;
};

struct walk {
	struct stream stream;
	const struct walk_visitor *visitor;
	struct query query; /* it owns the filter, and `texts` has what the strings point into */
	void *texts;
	bool has_had_trouble;

	const struct map *map;
	uint64_t records;	/* in the whole group, roughly */
	struct walker *walkers; /* one for each member */

	struct branches found; /* not yet visited */
	struct branches asked; /* those that the members are being asked about */
	struct branches ready; /* visited, but for their files */
	uint32_t visits;

	struct request question; /* with flags 0 while there is none */
	uint8_t *given;
};

/*
 * The caller has set the visitor and the query, and zeroed the rest. Whatever this gives, the walk
 * needs walk_free().
 */
int walk_start(struct walk *walk, struct task *task, const struct found *top);

/* A stream's step. */
int walk_step(struct walk *walk, struct task *task);
void walk_free(struct walk *walk);

void walk_trouble(struct walk *walk, int error, const char *path, const char *text);

void branches_add(struct branches *branches, const struct branch *branch);
void branches_free(struct branches *branches);
