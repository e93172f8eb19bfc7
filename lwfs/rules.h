/*
 * What administrators have set for jobs and users. A rule is one setting of one subject, with the
 * time when it was made. Every server has them all, and of two rules for the same thing the later
 * wins, so lists can be merged in any order. A cleared rule stays for a while, with the value 0, to
 * overrule a server that missed the clearing.
 */
#pragma once

#include "lwfs/handshake.h"
#include "lwfs/server_set.h"

#define RULES_FORMAT 1
#define RULES_IN_FORCE_MAX 2048
#define RULES_MAX 3072 /* with the cleared ones */

#define BANDWIDTH_LEAST (64 * KIB)
#define BANDWIDTH_MOST (UINT64_C(1) << 50)
#define OPS_MOST UINT64_C(1000000000)
#define WEIGHT_MOST 1000

/* The numbers are part of the format. */
enum rule_kind {
	RULE_BANDWIDTH, /* bytes a second */
	RULE_OPS,	/* requests a second */
	RULE_WEIGHT,
	RULE_FORWARDERS, /* only for a job; the value counts them */
	RULE_KINDS
};

/* A job, or if that is empty a user. */
struct subject {
	char job[JOB_NAME_SIZE];
	uint32_t uid;
};

struct rule {
	struct subject subject;
	uint32_t kind;
	uint64_t made; /* nanoseconds since the epoch */
	uint64_t value;
	struct server_set forwarders;
};

/* Sorted by subject and kind. Starts zeroed. */
struct rules {
	struct rule *list;
	size_t count;
};

void rules_free(struct rules *rules);

#define AUTO_RULES __attribute__((cleanup(rules_free)))

struct subject subject_of_job(const char *job);
int subject_compare(const struct subject *a, const struct subject *b);

/* Gives NULL for none, and for one that is cleared. */
const struct rule *rules_find(const struct rules *rules, const struct subject *subject,
			      enum rule_kind kind);
size_t rules_in_force(const struct rules *rules);

/* Makes `merged`, which the caller frees. Past RULES_MAX the oldest go, cleared ones first. */
int rules_merge(const struct rules *a, const struct rules *b, struct rules *merged);

/* The same, in place. */
int rules_absorb(struct rules *rules, const struct rules *more);

/* Equal lists have equal digests, on every machine. */
uint64_t rules_digest(const struct rules *rules);

/* Names a rule's subject and kind in the same way. */
uint64_t rule_key(const struct rule *rule);

/* One layout serves for messages and for the stored file. It fits in IO_MAX bytes. */
void rules_put(struct wire *wire, const struct rules *rules);

/* Takes all of `wire`. Gives -EPROTONOSUPPORT for another format, and -EPROTO for nonsense. */
int rules_get(struct wire *wire, struct rules *rules);
