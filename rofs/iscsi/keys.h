/* The key=value text of logins and text requests (RFC 7143, sections 6 and 13). */
#pragma once

#include "rofs/iscsi/pdu.h"

/* Pairs, each ended by a NUL. Zeroed, it is empty. */
struct keys {
	char *text;
	size_t length;
	bool failed; /* memory ran out */
};

void keys_clear(struct keys *keys);
void keys_add(struct keys *keys, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds the data of a request, whose text may go on in the next. Gives -EMSGSIZE past 64 KiB. */
int keys_append(struct keys *keys, const struct pdu *pdu);

/* Whether every pair has a key, an '=' and its NUL. The calls below need that. */
bool keys_are_sound(const struct keys *keys);

/* The pair after `pair`; with NULL, the first. NULL after the last. */
const char *keys_next(const struct keys *keys, const char *pair);

/* The value in `pair` if its key is `key`; else NULL. */
const char *pair_value(const char *pair, const char *key);
const char *keys_find(const struct keys *keys, const char *key);

/* Whether the list "a,b,c" has `word`. */
bool list_has(const char *list, const char *word);

/* What a login settles that a read-only target has to know. */
struct terms {
	bool header_digest;
	bool data_digest;
	uint32_t segment; /* the most data that the initiator takes in a PDU */
	uint32_t burst;	  /* and in a sequence of them */
};

#define TERMS_DEFAULT ((struct terms){.segment = PDU_DATA_MAX, .burst = 256 * KIB})

/* Answers one pair of the initiator's, if it needs an answer here, and notes the result. */
void terms_negotiate(struct terms *terms, const char *pair, struct keys *answers);
