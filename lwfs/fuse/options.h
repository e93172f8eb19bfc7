/* A mount program's command line, as a person types it and as mount(8) passes it on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The strings point into the arguments, but for `kernel`, which the caller frees. */
struct mount_options {
	const char *config;
	char *source;
	const char *point;
	const char *consistency;
	const char *key;
	const char *pid_file;
	const char *log_file;
	char *kernel;	   /* the options that are the kernel's business, as a list for libfuse */
	unsigned failover; /* seconds; 0 for the config's */
	unsigned patience; /* seconds; 0 for a hard mount */
	uint64_t retry_minutes;
	bool has_own; /* some option sets how the mount's process behaves */
	bool remount;
	bool foreground;
	bool fake;
	bool sloppy;
};

/* Returns an exit status, or -1 to go on. */
int mount_options_read(int argc, char **argv, const char *command, const char *help,
		       struct mount_options *options);
