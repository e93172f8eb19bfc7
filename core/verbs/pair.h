/*
 * One end of a reliable connection: what a client's link and a server's have in common.
 *
 * A message with content costs its sender a credit, which comes back in a receipt once the
 * receiver has taken the message. Receipts that travel alone cost none, and no more than
 * RECEIPTS_MAX of them can be on their way.
 *
 * The link's user makes most of these calls. Whichever thread polls the completion queue makes
 * pair_completed(), pair_arrived() and pair_fail(), each of which is news to the user.
 */
#pragma once

#include <stdatomic.h>
#include <sys/uio.h>

#include "core/verbs/adapter.h"
#include "core/verbs/message.h"
#include "core/verbs/pool.h"

#define PAIR_DEPTH 32 /* work requests in flight, if the device allows */
#define RECEIPTS_MAX 4
#define RDMA_READS_MAX 4

/* As a count of retries. Soft-RoCE takes it so for lost packets too, and not only for pauses. */
#define RETRY_FOR_EVER 7

/* Below this, copying costs less than registering. */
#define REGION_MIN (64 * KIB)

/* For waits that depend only on the devices, which give up sooner. */
#define DEVICE_PATIENCE (60 * NS_PER_SECOND)

/* The id of a receive is its buffer's address. That of any other request is this. */
#define NO_RECEIVE 0

enum news {
	NEWS_MESSAGE = 1 << 0,
	NEWS_RECEIPT = 1 << 1,
	NEWS_COMPLETION = 1 << 2,
	NEWS_ANY = NEWS_MESSAGE | NEWS_RECEIPT | NEWS_COMPLETION,
};

struct pair;

struct pair_ops {
	void (*poll)(struct pair *pair);

	/* Returns 0 when there may be news. */
	int (*sleep)(struct pair *pair, struct waiter *waiter);

	/* Rouses a user that awaits such news. The caller holds the mutex. May be NULL. */
	void (*wake)(struct pair *pair, enum news news);

	/* Has a message back, which was handed to pair_arrived() and kept. */
	void (*release)(struct pair *pair, struct buffer *message);
};

struct pair {
	struct link link;
	const struct pair_ops *ops;
	struct adapter *adapter;
	struct ibv_qp *queue_pair;
	struct pool *messages;
	struct sockaddr_storage origin;
	unsigned depth, inline_max;
	unsigned window, their_window;

	atomic_int error;
	atomic_uint news;

	pthread_mutex_t mutex;
	_Atomic uint64_t posted, completed;
	struct buffer *in_flight[PAIR_DEPTH]; /* to give back on completion; NULL for none */
	atomic_uint credits;
	atomic_bool is_fetched;
	atomic_uint unreturned; /* messages that came, and whose credits have not gone back */
	struct buffer *first_arrival, *last_arrival;

	/* The user's own. */
	unsigned seen, owed;
	struct buffer *current;
	struct wire content; /* the rest of `current` */
	struct assembly assembly;
};

static inline struct pair *pair_of(struct link *link)
{
	return container_of(link, struct pair, link);
}

/* Makes the queue pair. With no shared queue, it has room for `receives` of its own. */
int pair_create(struct pair *pair, struct ibv_pd *domain, struct ibv_cq *completions,
		struct ibv_srq *shared, unsigned receives);

/* Takes it to the state in `attributes`, which rdma_cm gave. `reads` are those that both allow. */
int pair_advance(struct pair *pair, struct ibv_qp_attr *attributes, int mask, uint8_t reads);

void pair_completed(struct pair *pair, const struct ibv_wc *completion);

/* Returns whether it keeps the message, which it does not if that is only a receipt. */
bool pair_arrived(struct pair *pair, struct buffer *message);

/* The first error stays, and is returned. What has arrived can still be taken. */
int pair_fail(struct pair *pair, int error);

/* Returns 0 on any news since it last did. With no waiter, gives -EAGAIN if there is none. */
int pair_wait(struct pair *pair, struct waiter *waiter);

/* Waits until `completed` has reached `count`. */
int pair_await(struct pair *pair, uint64_t count, struct waiter *waiter);

/* Waits for a buffer, which may have to come from another link. */
int pair_take_buffer(struct pair *pair, struct pool *pool, struct buffer **buffer,
		     struct waiter *waiter);

/*
 * Posts a SEND of the buffer, or a READ or WRITE between it and `region`; each of the region's
 * length. Unless it is a READ, the buffer is given back in the end, whatever happens.
 */
int pair_post(struct pair *pair, enum ibv_wr_opcode opcode, struct buffer *buffer,
	      struct region region, struct waiter *waiter);

/* If nothing is in flight, has the device find out whether the other one still answers. */
void pair_probe(struct pair *pair);

/* A frame on its way out. */
struct departure {
	uint8_t head[HEAD_SIZE];
	struct iovec parts[3];
};

void departure_start(struct departure *departure, const struct head *head);

/* Sends what is left of it. Gives -EAGAIN when it needs a credit. */
int pair_send(struct pair *pair, struct departure *departure, struct waiter *waiter);

/* Sends a whole frame. With no waiter, it gives -EAGAIN sooner than wait for a credit. */
int pair_deliver(struct pair *pair, const struct head *head, struct waiter *waiter);

int pair_send_receipt(struct pair *pair, bool fetched);

/* Takes the next frame, into `assembly.head`. */
int pair_receive(struct pair *pair, struct waiter *waiter);

/* Takes bulk data that travels in messages. */
int pair_receive_bulk(struct pair *pair, void *buffer, size_t length, struct waiter *waiter);

bool pair_is_quiet(struct pair *pair);
int pair_peer(struct link *link, struct credential *credential);
int pair_origin(struct link *link, struct sockaddr_storage *origin);

/* Gives back every buffer, once the queue pair is no more. */
void pair_release_all(struct pair *pair);
