/* Extended attributes, which include ACLs, and the few that the mount answers itself. */
#include <errno.h>
#include <jansson.h>
#include <linux/limits.h>

#include "lwfs.h"
#include "lwfs/client/dial.h"
#include "lwfs/fuse/control.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/routing.h"

/* The kernel asks for it before writes, and would honour it on behalf of whoever wrote the file. */
#define CAPABILITY_XATTR "security.capability"
#define ACL_PREFIX "system.posix_acl_"

/* A caller with no room asks only for the size. */
static void reply_value(fuse_req_t fuse, const void *value, size_t size, size_t room)
{
	if (!room)
		fuse_reply_xattr(fuse, size);
	else if (size > room)
		fuse_reply_err(fuse, ERANGE);
	else
		fuse_reply_buf(fuse, value, size);
}

static void reply_status(const struct mount *mount, fuse_req_t fuse, size_t room)
{
	const struct counters *counters = &mount->counters;
	struct transport_report transport = transport_of(NULL);
	json_t *status =
		json_pack("{ss ss ss* ss sI sI sI}", "server", host_label(routing_host(mount)).text,
			  "transport", transport.name, "why_not_verbs", transport.why_not_verbs,
			  "consistency", mount->settings.consistency, "requests",
			  (json_int_t)counter_total(counters, COUNT_REQUESTS), "read_bytes",
			  (json_int_t)counter_total(counters, COUNT_READ_BYTES), "write_bytes",
			  (json_int_t)counter_total(counters, COUNT_WRITE_BYTES));
	AUTO_FREE char *text = json_dumps(status, JSON_COMPACT);

	json_decref(status);
	if (text) /* the counters may have more digits by the time that the caller has made room */
		reply_value(fuse, text, strlen(text) + (room ? 0 : 16), room);
	else
		fuse_reply_err(fuse, ENOMEM);
}

static void fetch(fuse_req_t fuse, fuse_ino_t number, enum op op, const char *name, size_t room)
{
	CALLER(caller, fuse);
	struct request request = {
		.op = op, .name = name, .length = min(room, (size_t)XATTR_SIZE_MAX)};
	AUTO_FREE char *value = malloc(request.length + 1);
	struct reply reply = {.data = value};
	int error = value ? caller_ask(&caller, node_of(caller.mount, number), &request, &reply)
			  : -ENOMEM;

	/* The kernel would refuse all access, where there are simply no ACLs. */
	if (error == -EOPNOTSUPP && name && strncmp(name, ACL_PREFIX, strlen(ACL_PREFIX)) == 0)
		error = -ENODATA;
	if (error)
		fuse_reply_err(fuse, -error);
	else
		reply_value(fuse, value, room ? reply.data_length : reply.count, room);
}

void on_getxattr(fuse_req_t fuse, fuse_ino_t number, const char *name, size_t size)
{
	struct mount *mount = fuse_req_userdata(fuse);

	if (strcmp(name, CAPABILITY_XATTR) == 0) {
		fuse_reply_err(fuse, ENODATA);
	} else if (strcmp(name, LWFS_STATUS_XATTR) == 0) {
		reply_status(mount, fuse, size);
	} else if (strcmp(name, DOOR_XATTR) == 0) {
		struct door door = control_door(mount, node_of(mount, number)->id);

		reply_value(fuse, &door, sizeof(door), size);
	} else {
		fetch(fuse, number, OP_GETXATTR, name, size);
	}
}

void on_listxattr(fuse_req_t fuse, fuse_ino_t number, size_t size)
{
	fetch(fuse, number, OP_LISTXATTR, NULL, size);
}

static void change(fuse_req_t fuse, fuse_ino_t number, struct request request)
{
	CALLER(caller, fuse);
	struct node *node = node_of(caller.mount, number);
	struct reply reply = {0};
	int error = -EOPNOTSUPP;

	if (strcmp(request.name, CAPABILITY_XATTR) != 0)
		error = caller_ask(&caller, node, &request, &reply);
	node_keep_attr(caller.mount, node, NULL, caller.tick);
	fuse_reply_err(fuse, -error);
}

void on_setxattr(fuse_req_t fuse, fuse_ino_t number, const char *name, const char *value,
		 size_t size, int flags)
{
	change(fuse, number,
	       (struct request){
		       .op = OP_SETXATTR,
		       .flags = (uint32_t)flags,
		       .name = name,
		       .data = value,
		       .data_length = (uint32_t)size,
	       });
}

void on_removexattr(fuse_req_t fuse, fuse_ino_t number, const char *name)
{
	change(fuse, number, (struct request){.op = OP_REMOVEXATTR, .name = name});
}
