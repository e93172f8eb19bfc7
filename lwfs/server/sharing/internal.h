/* What the files of this directory share. */
#pragma once

#include "lwfs/server/sharing/book.h"
#include "lwfs/server/sharing/chair.h"
#include "lwfs/server/sharing/sharing.h"

struct sharing {
	const struct config *config;
	enum service service;
	unsigned index;
	struct key key;	       /* that servers prove to each other */
	struct credential own; /* a worker may have a client's */
	struct backend *backend;

	struct throttle *throttle;
	struct book book;
	struct chair *chair;
	struct envoy *envoy;
	atomic_bool is_measuring;

	/* From the last verdict. The set is under the book's mutex. */
	atomic_uint ailments;
	struct server_set ailing;
};

/* Acts as the chair. */
void sharing_hear(struct sharing *sharing, const struct report *report, struct verdict *verdict);

/* Writes all its rules. */
void sharing_put_rules(struct sharing *sharing, struct wire *wire);
