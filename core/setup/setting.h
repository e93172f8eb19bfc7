/* The kinds of value that a config key can take, and how each is read into its field. */
#pragma once

#include <stdint.h>

#include "core/problem.h"

struct setting;

struct setting_input {
	const char *text;      /* never empty */
	const char *directory; /* where relative paths start */
};

/* Stores `input` in `field`, or says what is wrong with it. The caller names the key. */
typedef int setting_reader(const struct setting *setting, const struct setting_input *input,
			   void *field, struct problem *problem);

struct setting {
	const char *key;
	setting_reader *read;
	size_t offset;	      /* of the field in its section's struct */
	const char *fallback; /* the default, as it would be typed; NULL leaves the field alone */
	uint64_t least;	      /* the bounds of a number or size */
	uint64_t most;
	uint16_t port;		  /* for hosts that name none */
	const char *const *words; /* a choice's names by value, then NULL */
};

setting_reader setting_path;	 /* char *, made absolute */
setting_reader setting_name;	 /* char *, a word of at most `most` bytes */
setting_reader setting_text;	 /* char *, as it is */
setting_reader setting_allowed;	 /* char *, which allowlist_load() can read */
setting_reader setting_switch;	 /* bool */
setting_reader setting_choice;	 /* an enum */
setting_reader setting_unsigned; /* unsigned */
setting_reader setting_long;	 /* long, not negative */
setting_reader setting_size;	 /* uint64_t */
setting_reader setting_hosts;	 /* struct hostlist, with no host twice */
setting_reader setting_host;	 /* struct host, which keeps its port if the text names none */

/* Frees whatever reading `setting` put in `field`. */
void setting_release(const struct setting *setting, void *field);

/* Returns the place of `text`, in any letter case, among `words`, or -EINVAL. */
int setting_find_word(const char *const *words, const char *text);
