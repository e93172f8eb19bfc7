#include "core/verbs/adapter.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>
#include <utlist.h>

static struct adapter *shared; /* under library_lock() */

static bool is_same(struct device_name one, struct device_name other)
{
	return one.guid == other.guid &&
	       (one.index < 0 || other.index < 0 || one.index == other.index);
}

static struct ibv_context *open_context(struct device_name name)
{
	struct ibv_device **devices = ibv.get_device_list(NULL);
	struct ibv_context *context = NULL;

	errno = ENODEV;
	for (struct ibv_device **device = devices; device && *device && !context; device++) {
		struct device_name own = {ibv.get_device_guid(*device),
					  ibv.get_device_index(*device)};

		/* iWARP can't have a sender wait when a shared receive queue runs empty. */
		if (is_same(own, name) && (*device)->transport_type == IBV_TRANSPORT_IB)
			context = ibv.open_device(*device);
	}

	int saved_errno = errno;

	if (devices)
		ibv.free_device_list(devices);
	errno = saved_errno;
	return context;
}

bool adapter_is_whole(struct adapter *adapter)
{
	if (lodging_holds(&adapter->commands))
		return true;
	adapter->context->cmd_fd = -1;
	return false;
}

static void close_adapter(struct adapter *adapter)
{
	adapter_is_whole(adapter);
	if (!lodging_holds(&adapter->events))
		adapter->context->async_fd = -1;
	ibv.close_device(adapter->context);
	free(adapter);
}

static int open_adapter(struct device_name name, bool guest, struct adapter **result)
{
	struct ibv_context *context = open_context(name);

	if (!context)
		return errno == EMFILE || errno == ENFILE ? -errno : VERBS_NO_DRIVER;

	struct adapter *adapter = malloc(sizeof(*adapter));

	if (!adapter) {
		ibv.close_device(context);
		return -ENOMEM;
	}
	*adapter = (struct adapter){
		.context = context, .name = name, .opener = getpid(), .guest = guest};

	int error = lodging_begin(&adapter->commands, &context->cmd_fd, guest);

	error = lodging_begin(&adapter->events, &context->async_fd, guest) ?: error;
	error = error ?: -ibv.query_device(context, &adapter->limits);
	if (error)
		close_adapter(adapter);
	else
		*result = adapter;
	return error;
}

static struct adapter *find_shared(struct device_name name, bool guest)
{
	struct adapter *adapter;

	LL_FOREACH(shared, adapter)
	{
		if (adapter->opener == getpid() && adapter->guest == guest &&
		    is_same(adapter->name, name) && adapter_is_whole(adapter))
			break;
	}
	return adapter;
}

int adapter_get(struct device_name name, enum adapter_use use, struct adapter **result)
{
	int error = library_lock();

	if (error)
		return error;

	struct adapter *adapter =
		use == ADAPTER_ALONE ? NULL : find_shared(name, use == ADAPTER_GUEST);

	if (!adapter) {
		error = open_adapter(name, use == ADAPTER_GUEST, &adapter);
		if (!error && use != ADAPTER_ALONE)
			LL_PREPEND(shared, adapter);
	}
	if (adapter) {
		adapter->users++;
		*result = adapter;
	}
	library_unlock();
	return error;
}

void adapter_put(struct adapter *adapter)
{
	if (library_lock())
		return;
	if (--adapter->users == 0) {
		if (shared)
			LL_DELETE(shared, adapter);
		close_adapter(adapter);
	}
	library_unlock();
}

void adapter_disown(struct adapter *adapter)
{
	lodging_end(&adapter->commands);
	lodging_end(&adapter->events);
}

size_t adapter_transfer_limit(struct adapter *adapter, uint8_t port)
{
	struct ibv_port_attr attributes = {0};

	if (ibv.query_port(adapter->context, port, (struct _compat_ibv_port_attr *)&attributes) ||
	    attributes.state != IBV_PORT_ACTIVE)
		return 0;
	return min((uint64_t)attributes.max_msg_sz, adapter->limits.max_mr_size);
}

/* An empty POST_SEND, in the form that libibverbs uses for its other commands. */
static int ring_doorbell(struct ibv_qp *queue_pair)
{
	struct ib_uverbs_post_send_resp response;
	struct ib_uverbs_post_send command = {.qp_handle = queue_pair->handle,
					      .wqe_size = sizeof(struct ib_uverbs_send_wr)};
	const struct ib_uverbs_attr attributes[] = {
		{UVERBS_ATTR_WRITE_CMD, sizeof(uint64_t), .data = IB_USER_VERBS_CMD_POST_SEND},
		{UVERBS_ATTR_CORE_IN, sizeof(command), .data = (uintptr_t)&command},
		{UVERBS_ATTR_CORE_OUT, sizeof(response), .data = (uintptr_t)&response},
	};
	union {
		struct ib_uverbs_ioctl_hdr header;
		char bytes[sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attributes)];
	} call = {.header = {.length = sizeof(call),
			     .object_id = UVERBS_OBJECT_DEVICE,
			     .method_id = UVERBS_METHOD_INVOKE_WRITE,
			     .num_attrs = ARRAY_SIZE(attributes),
			     .driver_id = RDMA_DRIVER_RXE}};

	memcpy(call.bytes + sizeof(call.header), attributes, sizeof(attributes));
	return ioctl(queue_pair->context->cmd_fd, RDMA_VERBS_IOCTL, &call) < 0 ? -errno : 0;
}

/*
 * Soft-RoCE queues the request and then tells the kernel by write(), which is only for the
 * identity that opened the device. A server's threads change theirs, and so must use the ioctl.
 */
int adapter_post(struct ibv_qp *queue_pair, struct ibv_send_wr *request)
{
	struct ibv_send_wr *refused = NULL;
	int error = ibv_post_send(queue_pair, request, &refused);

	return error == EACCES && !refused ? ring_doorbell(queue_pair) : -error;
}
