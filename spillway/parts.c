#include "spillway/parts.h"

#include <errno.h>

#include "lwfs.h"
#include "lwfs/client/status.h"
#include "lwfs/health.h"
#include "rofs/client.h"
#include "spillway/cluster.h"

static json_t *list_ailments(uint64_t ailments)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < AILMENT_KINDS; i++)
		if (ailments >> i & 1)
			json_array_append_new(list, json_string(ailment_name(i)));
	if (ailments & STATUS_DRAINING)
		json_array_append_new(list, json_string("draining"));
	return list;
}

static int ask_file_server(const struct host *host, uint64_t timeout_ns, json_t **report,
			   struct problem *problem)
{
	struct server_status status;
	int error = server_status_fetch(host, timeout_ns, &status, problem);

	if (error)
		return error;
	const struct {
		const char *name;
		uint64_t value;
	} totals[] = {
		{"requests", status.requests},	     {"read_bytes", status.read_bytes},
		{"write_bytes", status.write_bytes}, {"connections", status.connections},
		{"sessions", status.sessions},	     {"open_files", status.open_files},
		{"delayed", status.delayed},
	};

	*report = json_pack("{ss ss*}", "transport", status.transport.name, "why_not_verbs",
			    status.transport.why_not_verbs);
	error = json_object_set_new(*report, "ailments", list_ailments(status.ailments));
	for (size_t i = 0; !error && i < ARRAY_SIZE(totals); i++)
		error = json_object_set_new(*report, totals[i].name,
					    json_integer((json_int_t)totals[i].value));
	return error ? problem_set(problem, -ENOMEM, "out of memory") : 0;
}

const struct part parts[] = {
	{
		.name = "lwfs",
		.server = "lwfsd",
		.mounter = "mount.lwfs",
		.mount_type = LWFS_MOUNT_TYPE,
		.status_attribute = LWFS_STATUS_XATTR,
		.ports = METRICS_PORT_OFFSET + 1,
		.has_consistency = true,
		.service = lwfs_service,
		.ask_server = ask_file_server,
	},
	{
		.name = "hadafs",
		.server = "hadafsd",
		.mounter = "mount.hadafs",
		.mount_type = "fuse.hadafs",
		.status_attribute = LWFS_STATUS_XATTR,
		.ports = METRICS_PORT_OFFSET + 1,
		.stores = CLUSTER_STORES,
		.is_spread = true,
		.has_consistency = true,
		.has_async = true,
		.service = hadafs_service,
		.ask_server = ask_file_server,
	},
	{
		.name = "rofs",
		.server = "rofsd",
		.ports = METRICS_PORT_OFFSET + 1,
		.stores = "images",
		.service = rofs_service,
		.ask_server = rofs_status,
	},
	{0},
};
