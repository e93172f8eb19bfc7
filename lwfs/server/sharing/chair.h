/*
 * All servers report to one of them, the *chair*, which divides each limit among those that claim
 * it and compares their health. It keeps nothing that the next reports would not bring again, so
 * any server can take its place at any time.
 */
#pragma once

#include "lwfs/server/sharing/throttle.h"
#include "lwfs/server/sharing/vitals.h"

enum service {
	SERVICE_LWFS,
	SERVICE_HADAFS,
	SERVICES
};

struct report {
	uint32_t service;
	uint32_t index;
	struct checkup checkup;
	uint32_t claim_count;
	struct claim claims[RULES_MAX];
};

struct verdict {
	uint64_t digest;	  /* of the chair's rules */
	uint32_t ailments;	  /* of the server that reported */
	struct server_set ailing; /* of its service */
	uint32_t claim_count;
	struct claim claims[RULES_MAX];
};

/* Reading fails the wire for anything out of range. */
void code_report(struct codec codec, struct report *report);
void code_verdict(struct codec codec, struct verdict *verdict);

struct chair;

struct chair *chair_create(void);
void chair_destroy(struct chair *chair);

/* Fills all of `verdict` but the digest. Any thread may call it. */
void chair_hear(struct chair *chair, const struct report *report, uint64_t now,
		struct verdict *verdict);
