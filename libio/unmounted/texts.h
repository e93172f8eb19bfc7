/* The texts that LIBIO takes apart in place of the kernel or libc. Nothing here touches a file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lwfs/protocol.h"

/* Where a process's working directory is, as the path of its stand-in says; see cwd.h. */
struct cwd_label {
	uint64_t volume;
	struct file_id id;
	const char *path;
};

/* Writes what follows the stand-in's top directory. False if it has too little room. */
bool cwd_label_write(const struct cwd_label *label, char *text, size_t room);

/* Reads the target of a link in /proc. If that is a stand-in, `label->path` points into it. */
bool cwd_label_read(char *target, struct cwd_label *label);

/* A script's first line. Both point into it. */
struct shebang {
	char *interpreter;
	char *option; /* NULL if there is none */
};

/* Gives -EOPNOTSUPP for the start of a binary, and -ENOEXEC for that of any other file. */
int shebang_read(char *start, struct shebang *shebang);

/* A mode of fopen. */
struct stream_mode {
	int flags;     /* of open */
	char text[64]; /* without "x" and "m", which only a real file could take */
};

struct stream_mode stream_mode_read(const char *text);
