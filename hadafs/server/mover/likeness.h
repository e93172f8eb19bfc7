/* Giving a copy its source's owner, mode, time and extended attributes, as far as the user may. */
#pragma once

#include "hadafs/server/mover/side.h"

/* Adds those that are copied: `user.`, and for root `trusted.`. */
int xattrs_read(struct side *side, struct file_ref file, struct buffer *xattrs);

bool xattrs_differ(const struct buffer *wanted, const struct buffer *present);
int xattrs_write(struct side *side, struct file_ref file, const struct buffer *wanted,
		 const struct buffer *present);

/* The flags of the SETATTR that is needed, or 0. */
uint32_t attr_differences(const struct side *side, const struct attr *wanted,
			  const struct attr *present);
int attr_write(struct side *side, struct file_ref file, const struct attr *wanted, uint32_t flags);

/* A name under which a copy is made. It says which run made it, for whoever finds it left. */
struct temporary {
	char text[48];
};

/* In HADAFS it has the keeper of `name`, so that the rename is one member's alone. */
struct temporary temporary_for(struct side *side, uint64_t run, struct file_ref directory,
			       const char *name);

/* The run that made the name, or 0 if it is no temporary one. */
uint64_t temporary_run(const char *name);

/* Renames it, in place of any file or empty directory. */
int temporary_publish(struct side *side, struct file_ref directory, const char *temporary,
		      const char *name);
