/* Numbers and names as the commands show them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct word {
	char text[64];
};

struct word count_word(uint64_t count); /* "12,345" */
struct word brief_word(uint64_t count); /* "12.3k" */
struct word span_word(uint64_t ns);	/* "85 us", "2.5 s", "3 h 10 min" */
struct word share_word(double share);	/* "92%"; never "100%" or "0%" unless it is */
struct word date_word(uint64_t ms);	/* local time */
struct word user_word(uid_t uid);	/* the name, or else the number */

static inline double share_of(uint64_t part, uint64_t whole)
{
	return part >= whole ? whole != 0 : (double)part / (double)whole;
}

static inline const char *job_word(const char *job)
{
	return job[0] ? job : "(no job)";
}

static inline const char *node_word(const char *node)
{
	return node && node[0] ? node : "(unnamed)";
}

/* Escaped, and then cut or padded to `columns` of a terminal. LC_CTYPE has been set. */
struct fitted {
	char text[1024];
};

struct fitted fit(const char *text, int columns);

/* The columns that it needs, up to `most`. */
int columns_of(const char *text, int most);
