/*
 * A link is a reliable, ordered connection that carries frames, over whichever transport. A frame
 * has a small body, which arrives with it, and bulk data, which the receiver asks for apart: so a
 * transport can move bulk data straight to where it belongs.
 *
 * One thread uses a link at a time. After any error but -EAGAIN and -EINPROGRESS, it is good only
 * for closing.
 */
#pragma once

#include <sys/socket.h>

#include "core/credential.h"
#include "core/payload.h"
#include "core/transport.h"
#include "core/wait.h"

#define FRAME_BODY_MAX (32 * KIB)
#define FRAME_BULK_MAX PAYLOAD_MAX
#define FRAME_BATCH_MAX 32

struct frame {
	uint64_t id; /* a reply repeats its request's */
	uint16_t type;
	uint16_t flags;
	uint32_t status; /* in a reply: 0, or an errno */
	uint32_t body_length;
	uint32_t bulk_length;
	const void *body;
	const void *bulk; /* only for sending */

	/*
	 * A request may say how much bulk data its reply can bring, and where that will be wanted,
	 * if it is known. The place is then the link's until the reply has come or the link is
	 * closed.
	 */
	uint32_t reply_room;
	void *reply_place;
};

struct link;

struct link_ops {
	/* Sends up to FRAME_BATCH_MAX frames. Their buffers are the caller's again on return. */
	int (*send)(struct link *link, const struct frame *frames, size_t count,
		    struct waiter *waiter);

	/*
	 * Sends a frame whose bulk data is `payload`, and never waits long. -EINPROGRESS says that
	 * the link kept a remainder: use nothing but flush(), when `fd` is writable, until that
	 * returns 0.
	 */
	int (*reply)(struct link *link, const struct frame *frame, struct payload *payload);
	int (*flush)(struct link *link);

	/*
	 * Takes the next frame, dropping what was not taken of the last one's bulk data. The body
	 * stays valid until then. With no waiter, gives -EAGAIN if no whole frame is here. A frame
	 * past the limits gives -EMSGSIZE.
	 */
	int (*receive)(struct link *link, struct frame *frame, struct waiter *waiter);

	/* Takes the next `length` bytes of bulk data; into NULL drops them. */
	int (*receive_bulk)(struct link *link, void *buffer, size_t length, struct waiter *waiter);

	/* Takes the next piece of bulk data, of a size that suits the transport. */
	int (*receive_piece)(struct link *link, struct payload *payload, struct waiter *waiter);

	/* Whether the link is alive as far as can be known, and nothing waits to be received. */
	bool (*is_quiet)(struct link *link);

	/* For a server: whether the client has hung up, even if frames of its still wait. */
	bool (*has_ended)(struct link *link);

	/* Who is at the other end, if the kernel knows; else -EOPNOTSUPP. */
	int (*peer)(struct link *link, struct credential *credential);

	/* The address of the other end. */
	int (*origin)(struct link *link, struct sockaddr_storage *origin);

	/* Gives back the memory that an idle link can spare. May be NULL. */
	void (*trim)(struct link *link);

	/* Makes the link fail. This one may be called while another thread uses it. */
	void (*sever)(struct link *link);

	/* Frees it. In a forked child, this leaves the parent's link whole. */
	void (*close)(struct link *link);
};

struct link {
	const struct link_ops *ops;
	int fd;		 /* for a server to watch with poll or epoll */
	bool is_local;	 /* a reply can carry its payload's descriptor */
	int *descriptor; /* if set, where receive() puts one that comes, in the place of -1 */
	bool is_verbs;
	int verbs_error; /* why it is a socket, though its server offers verbs; or 0 */
};

/* Closes `*link`, if there is one. The pointer is cleared first, so it never names a freed link. */
static inline void link_drop(struct link **link)
{
	struct link *old = *link;

	*link = NULL;
	if (old)
		old->ops->close(old);
}

/* An IP or Unix socket address. Verbs use a server's IP address and port too. */
struct address {
	socklen_t length;
	enum transport transport;
	struct sockaddr_storage socket;
};

/* A path that starts with '@' is in the abstract name space. */
int address_of_path(const char *path, struct address *address);

bool address_is_loopback(const struct address *address);

/*
 * It takes verbs only for TRANSPORT_VERBS, as a listener does. With `guest`, the link protects
 * itself as core/guest.h describes, and is a socket after all while the guest may not allocate.
 */
int link_connect(const struct address *address, bool guest, struct waiter *waiter,
		 struct link **link);

struct listener {
	int fd; /* readable when accept() has something */

	/* Gives -EAGAIN if no one is waiting. */
	int (*accept)(struct listener *listener, struct link **link);

	/* The links that it gave must have been closed. */
	void (*close)(struct listener *listener);
	void *state;
};

int listener_open(const struct address *address, struct listener *listener);
