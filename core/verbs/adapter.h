/*
 * An open device. The links of one process share it; a forked child, or a guest whose descriptors
 * were taken from it, opens another.
 */
#pragma once

#include "core/guest.h"
#include "core/verbs/library.h"

/* A device as the kernel's rdma_cm names it. */
struct device_name {
	__be64 guid;
	int index; /* -1 if the kernel is too old to say */
};

struct adapter {
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct device_name name;
	struct lodging commands, events; /* the context's two descriptors */
	pid_t opener;
	bool guest;
	unsigned users;
	struct adapter *next;
};

enum adapter_use {
	ADAPTER_SHARED,
	ADAPTER_GUEST,
	ADAPTER_ALONE, /* for whoever reads its asynchronous events */
};

int adapter_get(struct device_name name, enum adapter_use use, struct adapter **adapter);
void adapter_put(struct adapter *adapter);

/*
 * Whether libibverbs may be called. If the program has taken the descriptor, later calls are made
 * to fail, since they would write their commands to the program's file.
 */
bool adapter_is_whole(struct adapter *adapter);

/* In a forked child, closes its copies of the descriptors. */
void adapter_disown(struct adapter *adapter);

/* The most that one RDMA READ or WRITE may move on `port`; 0 if that is not active. */
size_t adapter_transfer_limit(struct adapter *adapter, uint8_t port);

/* As ibv_post_send() for one request, but also on a thread that has changed its identity. */
int adapter_post(struct ibv_qp *queue_pair, struct ibv_send_wr *request);
