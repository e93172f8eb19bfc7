/*
 * From a program's path to the server's name. The server walks a name of many parts in one request,
 * but takes no "." or "..", and follows no symbolic link. So a path is first only tidied. If it
 * has "..", or the server meets a link, it is walked here, one request for each part.
 */
#pragma once

#include "hadafs/client/connection.h"

struct place {
	struct hadafs *fs;
	const char *path;
	char name[PATH_MAX];  /* from the root, which is "" */
	bool is_entry;	      /* it ends in a name: not in ".", ".." or the root */
	bool wants_directory; /* it ends in a slash, or is no entry */
};

/* What a request's `name` starts from. */
#define ROOT ((struct file_ref){.path = ""})

/* The name may still have symbolic links on its way. */
int place_find(struct place *place, struct hadafs *fs, const char *path);

/* Takes the links on the way out of the name, and with `follow` one at its end. */
int place_resolve(struct place *place, bool follow);

/* Makes `request` on the entry, which it names. */
int place_ask(struct place *place, struct request *request, struct reply *reply);

/* Finds the file there. `flags` are LOOKUP's. */
int place_look_up(struct place *place, bool follow, uint32_t flags, struct attr *attr);

/* What to do with a file that was looked up. -ESTALE has it looked up again. */
typedef int file_action(struct place *place, const struct attr *attr, void *context);

int place_act(struct place *place, bool follow, file_action *action, void *context);

/* Makes `request` on the file at `path`, which it names. */
int path_ask(struct hadafs *fs, const char *path, bool follow, const struct request *request,
	     struct reply *reply);

/* Returns the length of the link's target, which `target` gets with a NUL. */
ssize_t place_read_link(struct place *place, const struct attr *link, char target[PATH_MAX]);
