/*
 * libibverbs and librdmacm, loaded when a link first needs them. The calls of the data path are
 * not here: they are inline, and go through the device's own table.
 */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_cma.h>

#include "core/verbs/verbs.h"

#define CM_DEVICE "/dev/infiniband/rdma_cm"

/* libibverbs exports it for those who speak to the kernel's rdma_cm, but installs no header. */
void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, struct ib_uverbs_qp_attr *from);

/* clang-format off */
#define IBV_CALLS(X)                                                                               \
	X(get_device_list) X(free_device_list) X(get_device_guid) X(get_device_index)              \
	X(open_device) X(close_device) X(query_device) X(query_port) X(get_async_event)            \
	X(ack_async_event) X(alloc_pd) X(dealloc_pd) X(reg_mr) X(dereg_mr) X(create_comp_channel)  \
	X(destroy_comp_channel) X(create_cq) X(destroy_cq) X(get_cq_event) X(ack_cq_events)        \
	X(create_srq) X(destroy_srq) X(create_qp) X(modify_qp) X(destroy_qp)                       \
	X(copy_qp_attr_from_kern)

#define RDMA_CALLS(X)                                                                              \
	X(create_event_channel) X(destroy_event_channel) X(create_id) X(destroy_id)  \
	X(bind_addr) X(listen) X(get_cm_event) X(ack_cm_event) X(init_qp_attr) X(accept) X(reject) \
	X(disconnect)
/* clang-format on */

#define IBV_POINTER(name) typeof (&ibv_##name)(name);
#define RDMA_POINTER(name) typeof (&rdma_##name)(name);

extern struct ibv_calls {
	IBV_CALLS(IBV_POINTER)
} ibv;

extern struct rdma_calls {
	RDMA_CALLS(RDMA_POINTER)
} rdma;

/* Fills `ibv`, unless it is plain that this process can use no device. */
int library_load(bool guest);

/* Fills `rdma` too. */
int library_load_for_server(void);

/*
 * For calls that take libibverbs' own global lock, so that fork does not copy it while it is held.
 * Where that could not be prevented, the child gets -EDEADLK.
 */
int library_lock(void);
void library_unlock(void);

/* What to make of `errno`, after a call that pins memory has failed. */
int library_failure(void);
