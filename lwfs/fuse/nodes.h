/*
 * The files that the kernel knows, and what it may have cached of their names and attributes.
 *
 * A node has a few of its file's names, from which comes the path that a server needs when it has
 * forgotten the file. The kernel may keep attributes, and the names of directories, for a second.
 * LIBIO changes files behind its back, so a reply may be cached only if nothing of the kind can
 * have happened since the request was made, and the board tells LIBIO which later changes to
 * report.
 */
#pragma once

#include <uthash.h>

#include "lwfs/fuse/mount.h"

struct node {
	struct file_id id;
	uint32_t type;

	/* These belong to nodes.c. */
	uint64_t references; /* the kernel's, and one for each name in it and each open */
	struct name *names;
	unsigned open_count;
	unsigned bypassing_writers;
	bool watched;
	uint64_t changed;      /* the last tick at which LIBIO may have changed it */
	uint64_t listed_until; /* the kernel has its name, or names in it, from a listing */
	uint64_t fresh_until;  /* `attr` can answer one GETATTR */
	struct attr attr;
	UT_hash_handle hh;

	_Atomic uint64_t site; /* of its opens, while it has any */

	/* This orders what is done to the content, and may be held while the server is away. */
	pthread_mutex_t mutex;
	struct open *opens;
	struct stage *stage;
	struct hold *holds;
	struct recent_reads *recent_reads;
	struct patch *patches;
	unsigned grants;	/* the opens that have given LIBIO any right */
	uint64_t fills, purged; /* they differ if the page cache may hold some of it */
	struct timespec cached; /* the ctime that the page cache is known to be right for */
};

int nodes_create(struct mount *mount);

struct node *node_of(const struct mount *mount, fuse_ino_t number);
fuse_ino_t node_number(const struct mount *mount, const struct node *node);

/* Returns NULL, or a node with one more reference. */
struct node *nodes_enter(struct mount *mount, struct node *directory, const char *name,
			 const struct attr *attr);

void node_get(struct mount *mount, struct node *node);
void node_put(struct mount *mount, struct node *node, uint64_t count);

/* Returns the nodes that are open, each with a reference, in an array that ends with NULL. */
struct node **nodes_list_open(struct mount *mount);

/* Moves a name of the file `id`, or with no `new_directory` forgets it. */
void nodes_rename(struct mount *mount, struct file_id id, struct node *directory, const char *name,
		  struct node *new_directory, const char *new_name);

struct file_ref node_ref(struct mount *mount, const struct node *node, char path[PATH_MAX]);

/* Gives the name that the kernel may have used without asking, if there is one. */
struct node *node_unchecked_name(struct mount *mount, struct node *node, char name[PATH_MAX]);

/* Returns for how many seconds the kernel may keep `attr`, which was asked for at `tick`. */
double node_offer_attr(struct mount *mount, struct node *node, const struct attr *attr,
		       uint64_t tick);

/* The same for its name, found by a lookup or in a listing. */
double node_offer_name(const struct mount *mount, const struct node *node);
double node_offer_listed(struct mount *mount, struct node *directory, struct node *node,
			 uint64_t tick);

/* A change to a directory brings its attributes, which the kernel asks for straight after. */
void node_keep_attr(struct mount *mount, struct node *node, const struct attr *attr, uint64_t tick);
bool node_take_kept_attr(struct mount *mount, struct node *node, struct attr *attr);

/* Has the kernel drop its attributes, at once or only if they are not these. */
void node_expire_attr(struct mount *mount, struct node *node);
void node_compare_attr(struct mount *mount, struct node *node, const struct attr *attr);

/* Each call with true is matched by one with false. */
void node_count_open(struct mount *mount, struct node *node, bool opened);
void node_count_bypassing_writer(struct mount *mount, struct node *node, bool started);

/* LIBIO has made `name`, or removed it from the file `removed`. This may wait for the kernel. */
void nodes_hear_notice(struct mount *mount, struct file_id directory, const char *name,
		       struct file_id removed);
