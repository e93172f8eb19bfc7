/*
 * Links over InfiniBand and RoCE. docs/rdma.md has the design, and docs/protocol.md the messages.
 * The rest of Spillway comes here through link_connect() and listener_open().
 */
#pragma once

#include <errno.h>

#include "core/link.h"

/* What this machine lacks. No socket gives any of these, so they can be told from its errors. */
#define VERBS_NOT_BUILT (-ENOPKG)
#define VERBS_NO_LIBRARY (-ELIBACC)
#define VERBS_NO_DEVICE (-ENOMEDIUM)
#define VERBS_NO_DRIVER (-ELIBBAD)
#define VERBS_NO_SHARED_QUEUE (-ENOANO)
#define VERBS_NO_ADDRESS (-EMEDIUMTYPE)
#define VERBS_NO_MEMLOCK (-ENOLCK)
#define VERBS_NO_ANSWER (-ENOLINK)
#define VERBS_REJECTED (-ENAVAIL)

/* Not for the machine but for the moment: see guest_may_allocate(). */
#define VERBS_NOT_NOW (-EINPROGRESS)

/* The cause and the way out, for one of those errors; else NULL. */
const char *verbs_explain(int error);

/* Loads what a client needs, which can take long the first time. */
int verbs_prepare(bool guest);

int verbs_connect(const struct address *address, bool guest, struct waiter *waiter,
		  struct link **link);

/* It starts a thread, which keeps the caller's identity and signal mask. */
int verbs_listen(const struct address *address, struct listener *listener);
