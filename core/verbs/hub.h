/*
 * What a server's links on one device share: a receive queue, a completion queue and two pools. So
 * an idle client costs a queue pair and a page or two.
 *
 * Any thread that waits for a link polls for all of them. A message is copied from the shared queue
 * to its link at once, where the link's credits bound it. So a client whose requests are held up
 * keeps no buffer from the others.
 */
#pragma once

#include <uthash.h>

#include "core/verbs/pair.h"

#define PIECES_MAX 4 /* of one frame, being read at a time */

struct hub {
	struct adapter *adapter;
	struct ibv_pd *domain;
	struct ibv_comp_channel *channel;
	struct ibv_cq *completions;
	struct ibv_srq *receives;
	struct pool arrivals, messages, pieces;
	unsigned window;
	atomic_uint activity; /* grows with each completion */
	bool is_armed;
	bool is_broken; /* by the device; the next client gets a new hub */

	pthread_mutex_t mutex; /* for polling, and for the table */
	struct served *links;  /* by the number of the queue pair */
	struct hub *next;
};

/* Bulk data that is being read from the client, or that has been and is not yet used up. */
struct fetch {
	struct region left; /* to ask for */
	bool owes_receipt;
	struct piece {
		struct buffer *buffer;
		uint32_t length;
		uint64_t done_at; /* the pair's `completed` */
	} pieces[PIECES_MAX];
	unsigned first, count;
	uint32_t used; /* of the first piece */
};

/* A server's link. Its descriptor is an eventfd, which is made to stand as a socket's would. */
struct served {
	struct hub *hub;
	uint32_t number;
	UT_hash_handle hh;

	/* The listener's. */
	struct rdma_cm_id *id;
	struct served *prev, *next;
	void (*retire)(struct served *self); /* called by close() */
	void *owner;
	enum served_stage {
		SERVED_CONNECTING,
		SERVED_OPEN,
		SERVED_CLOSING,	 /* its last messages are on their way */
		SERVED_DRAINING, /* the device may still fill a receive for it */
	} stage;
	uint64_t stage_limit;
	bool is_drained;
	unsigned news_at_probe;

	/* Under the pair's mutex. */
	_Atomic enum news awaited;
	enum signal {
		SIGNAL_WRITABLE,
		SIGNAL_BOTH,
		SIGNAL_NOT_WRITABLE
	} signal;

	/* The user's. */
	size_t piece_size;
	struct fetch fetch;
	struct region room;
	struct departure departure;
	char *backlog; /* what is left of `departure` lies here */

	struct pair pair;
};

int hub_open(struct device_name device, struct hub **hub);
void hub_close(struct hub *hub);

/* Hands every completion to its link. Unless `surely`, not if another thread is at it. */
void hub_poll(struct hub *hub, bool surely);

/* Takes what its two descriptors have to say. */
void hub_take_events(struct hub *hub);

/* Makes a link with a queue pair, which is not yet connected. */
int served_create(struct hub *hub, uint8_t port, struct served **served);
void served_destroy(struct served *served);

/* These are the link's own calls for bulk data, and what else it needs of a fetch. */
int served_receive_bulk(struct link *link, void *buffer, size_t length, struct waiter *waiter);
int served_receive_piece(struct link *link, struct payload *payload, struct waiter *waiter);
int fetch_finish(struct served *served);
void fetch_release(struct fetch *fetch);

static inline struct served *served_of(struct pair *pair)
{
	return container_of(pair, struct served, pair);
}
