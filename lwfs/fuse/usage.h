/* Counting the reads and writes that come through the kernel, for the servers' monitors. */
#pragma once

#include <sys/types.h>

#include "lwfs/usage.h"

struct caller;
struct open;
struct user;

struct program {
	pid_t process;
	char name[PROGRAM_NAME_SIZE];
};

/* It starts zeroed. */
struct open_usage {
	struct call_tally by_way[WAY_PAGE_CACHE + 1];
	atomic_size_t last_size;
	atomic_bool is_identified;
	pthread_mutex_t mutex;
	struct program program; /* that was last seen to use it */
	atomic_bool is_listed;	/* for usage_tidy() */
	struct open_usage *prev, *next;
};

/* What the kernel asked for, and how it came. */
struct piece {
	enum direction direction;
	enum way way;
	uint64_t offset; /* or USAGE_IN_ORDER */
	size_t size;
	bool is_cut_at_pages; /* it went through the page cache */
};

void usage_count_piece(struct caller *caller, struct open *open, struct piece piece);

/* Counts a copy that the server made. */
void usage_count_copy(struct caller *caller, struct open *source, struct open *destination,
		      size_t size);

/* Comes before the open's CLOSE. */
void usage_close(struct open *open);

/* Posts what open files have counted, since no further call may come. */
void usage_tidy(void);

/* Now and then tells the server which program a job is running, though it may move no data. */
void usage_announce(struct user *user, pid_t thread);
