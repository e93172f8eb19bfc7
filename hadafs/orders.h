/*
 * Management: what hadash asks of a server, as its user. docs/hadafs.md has the layouts.
 *
 * A short *order* is one MANAGE request with its reply. A long one is a *stream*: START gives a
 * token, and each NEXT on it gives more *reports*, until REPORT_END.
 */
#pragma once

#include "core/codec.h"
#include "lwfs/protocol.h"

/* The flags of MANAGE and START. Those from 32 on are for moving data. */
enum order {
	ORDER_MEMBERS = 1, /* answers the numbers of the group's servers, as u32 */
	ORDER_STANDING,	   /* given a server's number u32, answers its `struct standing` */
	ORDER_PROPOSE,	   /* gives that server a map too */
	ORDER_QUERY,	   /* this and the next two are streams; see queries.h */
	ORDER_ERASE,
	ORDER_CHECK,

	ORDER_JOB = 16, /* see jobs.h */
	ORDER_END_JOB,	/* a stream, as ORDER_ERASE */

	ORDER_STAGE = 32, /* see staging.h */

	ORDER_LIMIT = 64
};

static inline bool order_needs_no_group(uint32_t order)
{
	return order == ORDER_STANDING || order == ORDER_PROPOSE;
}

/* A report is its kind u32, the size u32 of its body, and that. Kinds from 32 on are the mover's.
 */
enum report_kind {
	REPORT_END = 0,
	REPORT_TROUBLE = 1,
	REPORT_FILE,
	REPORT_SUM,
	REPORT_FINDING,
};

#define REPORT_HEAD_SIZE 8
#define REPORT_BODY_MAX (256 * KIB)

/* Something failed, and the stream goes on. */
struct trouble {
	uint32_t error;	  /* an errno */
	const char *path; /* or NULL */
	const char *text; /* in the place of the errno's, or NULL */
};

static inline void code_trouble(struct codec codec, struct trouble *trouble)
{
	code32(codec, &trouble->error);
	code_string(codec, &trouble->path);
	code_string(codec, &trouble->text);
}

/* Steps through a run of reports. */
static inline bool report_next(struct wire *reports, uint32_t *kind, struct wire *body)
{
	if (!wire_left(reports))
		return false;
	*kind = wire_get32(reports);

	uint32_t size = wire_get32(reports);
	const void *bytes = wire_take(reports, size);

	*body = wire_over(bytes, bytes ? size : 0);
	return !reports->failed;
}
