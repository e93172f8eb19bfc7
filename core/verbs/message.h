/*
 * What goes by SEND, and how frames are put together again from it. Nothing here touches a device.
 *
 * A frame starts a message, and runs on through as many as it needs: its head, its body, and its
 * bulk data unless that goes by RDMA READ or WRITE. A message with no content is only a receipt.
 */
#pragma once

#include "core/frame.h"

#define MESSAGE_SIZE (8 * KIB)
#define RECEIPT_SIZE 4
#define HEAD_SIZE 44
#define TERMS_SIZE 8

/* What each end tells the other on connecting: how many messages with content it can hold. */
void terms_put(void *terms, unsigned window);

/* Gives the window, or -EPROTO. The fabric may have padded them. */
int terms_get(const void *terms, size_t size);

/* It leads every message. */
struct receipt {
	uint16_t credits; /* messages that were taken, and whose room is free again */
	uint16_t fetched; /* 1 when the server is done with the region of a ROUTE_FETCH */
};

void receipt_put(struct wire *wire, struct receipt receipt);
struct receipt receipt_get(struct wire *wire);

/* How a frame's bulk data travels. */
enum bulk_route {
	ROUTE_MESSAGES, /* after the body */
	ROUTE_FETCH,	/* the server reads it from the region */
	ROUTE_ROOM,	/* after the body; and the server may write its reply's to the region */
	ROUTE_PLACED,	/* the server has written it to the region of the request with this id */
};

/* Memory of the client's, registered for one request. */
struct region {
	uint64_t address;
	uint32_t key;
	uint32_t length;
};

struct head {
	struct frame frame;
	enum bulk_route route;
	struct region region;
};

void head_put(struct wire *wire, const struct head *head);

struct assembly {
	struct head head; /* its frame's body points to `body` */
	bool is_partial;
	size_t body_filled;
	size_t bulk_left; /* of what travels in messages */
	char body[FRAME_BODY_MAX];
};

/*
 * Takes from `content`, the rest of a message, what belongs to the next frame's head and body, or
 * to the last one's bulk data, which it drops. Gives 0 once they are whole, and -EAGAIN if it has
 * used the message up and needs another.
 */
int assembly_take_frame(struct assembly *assembly, struct wire *content);

/* Takes up to `length` bytes of bulk data, into NULL to drop them, and returns how many. */
ssize_t assembly_take_bulk(struct assembly *assembly, struct wire *content, void *buffer,
			   size_t length);
