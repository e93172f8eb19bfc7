#include "core/verbs/route.h"

#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma_abi.h>

#define RESOLVE_LIMIT_MS 3000

/* The kernel drops the events of an id whose tag is 0. */
#define TAG 1

/* What a server that is short of memory or descriptors rejects with: "consumer reject". */
#define REJECTED_BY_SERVER 28

#define HEADER(name, type, answer)                                                                 \
	.cmd = UCMA_CMD_##name, .in = sizeof(struct type) - sizeof(struct ucma_abi_cmd_hdr),       \
	.out = (answer)

static int submit(struct route *route, const void *command, size_t size)
{
	if (!lodging_holds(&route->channel))
		return -ECONNABORTED;
	return syscall(SYS_write, route->channel.fd, command, size) < 0 ? -errno : 0;
}

static int await_event(struct route *route, enum rdma_cm_event_type wanted,
		       struct ucma_abi_event_resp *event, struct waiter *waiter)
{
	struct ucma_abi_get_event command = {HEADER(GET_EVENT, ucma_abi_get_event, sizeof(*event)),
					     .response = (uintptr_t)event};
	int error;

	*event = (struct ucma_abi_event_resp){0};
	while ((error = submit(route, &command, sizeof(command))) == -EAGAIN &&
	       (error = wait_for_fd(route->channel.fd, POLLIN, waiter)) == 0)
		;
	if (error || event->event == wanted)
		return error;
	if (event->event == RDMA_CM_EVENT_ADDR_ERROR && (int)event->status == -ENODEV)
		return VERBS_NO_ADDRESS;
	if (event->event == RDMA_CM_EVENT_REJECTED && event->status == REJECTED_BY_SERVER)
		return VERBS_REJECTED;
	return VERBS_NO_ANSWER;
}

static int open_channel(struct route *route, bool guest)
{
	struct ucma_abi_create_id_resp answer = {0};
	struct ucma_abi_create_id command = {HEADER(CREATE_ID, ucma_abi_create_id, sizeof(answer)),
					     .response = (uintptr_t)&answer, .uid = TAG,
					     .ps = RDMA_PS_TCP, .qp_type = IBV_QPT_RC};
	int fd = (int)syscall(SYS_openat, AT_FDCWD, CM_DEVICE, O_RDWR | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return errno == EACCES || errno == EPERM ? VERBS_NO_DRIVER : -errno;

	int error = lodging_begin(&route->channel, &fd, guest)
			    ?: submit(route, &command, sizeof(command));

	route->id = answer.id;
	return error;
}

static int find_device(struct route *route, const struct address *address, struct waiter *waiter)
{
	struct ucma_abi_query_addr_resp answer = {.ibdev_index = UINT32_MAX};
	struct ucma_abi_resolve_ip resolve = {HEADER(RESOLVE_IP, ucma_abi_resolve_ip, 0),
					      .id = route->id, .timeout_ms = RESOLVE_LIMIT_MS};
	struct ucma_abi_query query = {HEADER(QUERY, ucma_abi_query, sizeof(answer)),
				       .response = (uintptr_t)&answer, .id = route->id,
				       .option = UCMA_QUERY_ADDR};
	struct ucma_abi_event_resp event;

	memcpy(&resolve.dst_addr, &address->socket, sizeof(resolve.dst_addr));

	int error = submit(route, &resolve, sizeof(resolve));

	if (error == -ENODEV || error == -EADDRNOTAVAIL)
		return VERBS_NO_ADDRESS;
	error = error ?: await_event(route, RDMA_CM_EVENT_ADDR_RESOLVED, &event, waiter);
	error = error ?: submit(route, &query, sizeof(query));
	route->device = (struct device_name){answer.node_guid, (int)answer.ibdev_index};
	route->port = answer.port_num;
	return error;
}

int route_find(struct route *route, const struct address *address, bool guest,
	       struct waiter *waiter)
{
	*route = (struct route){.channel.fd = -1};

	int error = open_channel(route, guest) ?: find_device(route, address, waiter);
	struct ucma_abi_resolve_route command = {HEADER(RESOLVE_ROUTE, ucma_abi_resolve_route, 0),
						 .id = route->id, .timeout_ms = RESOLVE_LIMIT_MS};
	struct ucma_abi_event_resp event;

	error = error ?: submit(route, &command, sizeof(command));
	return error ?: await_event(route, RDMA_CM_EVENT_ROUTE_RESOLVED, &event, waiter);
}

static uint8_t reads_allowed(const struct pair *pair)
{
	return (uint8_t)min(RDMA_READS_MAX, pair->adapter->limits.max_qp_rd_atom);
}

int route_advance(struct route *route, struct pair *pair, enum ibv_qp_state state)
{
	struct ib_uverbs_qp_attr answer = {0};
	struct ucma_abi_init_qp_attr command = {
		HEADER(INIT_QP_ATTR, ucma_abi_init_qp_attr, sizeof(answer)),
		.response = (uintptr_t)&answer, .id = route->id, .qp_state = state};
	struct ibv_qp_attr attributes = {0};
	int error = submit(route, &command, sizeof(command));

	if (error || !adapter_is_whole(pair->adapter))
		return error ?: -ECONNABORTED;
	ibv.copy_qp_attr_from_kern(&attributes, &answer);
	attributes.qp_state = state;
	return pair_advance(pair, &attributes, (int)answer.qp_attr_mask, reads_allowed(pair));
}

int route_connect(struct route *route, struct pair *pair, struct waiter *waiter)
{
	struct ucma_abi_connect request = {
		HEADER(CONNECT, ucma_abi_connect, 0),
		.conn_param = {.qp_num = pair->queue_pair->qp_num,
			       .private_data_len = TERMS_SIZE,
			       .responder_resources = reads_allowed(pair),
			       .retry_count = RETRY_FOR_EVER - 1,
			       .rnr_retry_count = RETRY_FOR_EVER,
			       .valid = true},
		.id = route->id,
	};
	struct ucma_abi_accept establish = {HEADER(ACCEPT, ucma_abi_accept, 0), .uid = TAG,
					    .id = route->id};
	struct ucma_abi_event_resp event = {0};

	terms_put(request.conn_param.private_data, pair->window);

	int error = submit(route, &request, sizeof(request))
			    ?: await_event(route, RDMA_CM_EVENT_CONNECT_RESPONSE, &event, waiter);
	int window = error
			     ?: terms_get(event.param.conn.private_data,
					  event.param.conn.private_data_len);

	if (window < 0)
		return window;
	pair->credits = pair->their_window = (unsigned)window;

	/* The path, and with it the partition key, is certain only now. */
	error = route_advance(route, pair, IBV_QPS_INIT) ?: route_advance(route, pair, IBV_QPS_RTR);
	error = error ?: route_advance(route, pair, IBV_QPS_RTS);
	return error ?: submit(route, &establish, sizeof(establish));
}

void route_disconnect(struct route *route)
{
	struct ucma_abi_disconnect command = {HEADER(DISCONNECT, ucma_abi_disconnect, 0),
					      .id = route->id};

	submit(route, &command, sizeof(command));
}

void route_close(struct route *route)
{
	lodging_end(&route->channel);
}
