/* Extended attributes, among them the one that stands for a layout, and links' targets. */
#include <linux/limits.h>

#include "core/setup/size.h"
#include "hadafs/layout.h"
#include "hadafs/server/bridge/bridge.h"

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static int ask_home(struct task *task, const struct found *file, uint64_t length)
{
	struct request request = *task->request;
	struct reply reply = {.data = task->call->payload->memory};

	request.file = (struct file_ref){.id = file->summary.attr.id};
	request.length = length;

	int error = member_call(task->group, file->home, &request, &reply, &task->patience);

	task->reply->count = reply.count;
	payload_filled(task->call->payload, error ? 0 : reply.data_length);
	return restart_if_moved(task, file, error);
}

int bridge_readlink(struct task *task)
{
	struct found file;

	return find_file(task, &task->request->file, &file)
		       ?: ask_home(task, &file, task->request->length);
}

/* The value is in the payload's memory. A request for no bytes asks only for the size. */
static int give(struct task *task, size_t size)
{
	task->reply->count = size;
	payload_filled(task->call->payload, task->request->length ? size : 0);
	return task->request->length && size > task->request->length ? -ERANGE : 0;
}

static int tell_layout(struct task *task, const struct found *file)
{
	uint32_t size = file->summary.stripe_size;
	char *text = task->call->payload->memory;

	if (!is_directory(file) && !S_ISREG(file->summary.attr.mode))
		return -ENODATA;
	stpcpy(text, size == STRIPE_SIZE_DEFAULT ? "striped" : layout_label(size).text);
	return give(task, strlen(text));
}

static int parse_layout(const struct request *request, uint32_t *stripe_size)
{
	char text[LAYOUT_TEXT_SIZE] = "";
	char *rest;
	uint64_t size = STRIPE_SIZE_DEFAULT;

	if (request->data_length >= sizeof(text))
		return -EINVAL;
	memcpy(text, request->data, request->data_length);

	const char *kind = strtok_r(text, " \t\r\n", &rest) ?: "";
	const char *amount = strtok_r(NULL, "\r\n", &rest);

	amount = amount && amount[strspn(amount, " \t")] ? amount + strspn(amount, " \t") : NULL;
	*stripe_size = 0;
	if (strcasecmp(kind, "local") == 0)
		return amount ? -EINVAL : 0;
	if (strcasecmp(kind, "striped") != 0 || (amount && size_parse(amount, &size)) ||
	    !stripe_size_is_valid(size))
		return -EINVAL;
	*stripe_size = (uint32_t)size;
	return 0;
}

static int serve_layout(struct task *task, const struct found *file)
{
	struct summary values = {0};

	if (task->request->op == OP_GETXATTR)
		return tell_layout(task, file);
	if (!is_directory(file))
		return -ENOTDIR;
	if (!is_owner(task, &file->summary.attr))
		return -EPERM;

	int error = task->request->op == OP_SETXATTR
			    ? parse_layout(task->request, &values.stripe_size)
			    : 0;

	return error ?: set_attributes(task, file, SET_LAYOUT, &values);
}

/* As xattr(7) has it. */
static int check_xattr(const struct task *task, const struct attr *attr, bool writes)
{
	const char *name = task->request->name;
	int hidden = writes ? -EPERM : -ENODATA;

	if (strlen(name) > XATTR_NAME_MAX)
		return -ERANGE;
	if (task->request->data_length > XATTR_SIZE_MAX)
		return -E2BIG;
	if (starts_with(name, "trusted."))
		return is_root(task) ? 0 : hidden;
	if (!starts_with(name, "user."))
		return -EOPNOTSUPP;
	if (!S_ISREG(attr->mode) && !S_ISDIR(attr->mode))
		return hidden;
	if (writes && S_ISDIR(attr->mode) && (attr->mode & S_ISVTX) && !is_owner(task, attr))
		return -EPERM;
	return check_access(task, attr, writes ? W_OK : R_OK);
}

int bridge_xattr(struct task *task)
{
	const struct request *request = task->request;
	bool writes = request->op != OP_GETXATTR;
	struct found file;

	/* The kernel asks for ACLs all the time. */
	if (starts_with(request->name, "system.posix_acl_"))
		return -EOPNOTSUPP;

	int error = find_file(task, &request->file, &file);

	if (!error && strcmp(request->name, LAYOUT_XATTR) == 0)
		return serve_layout(task, &file);
	error = error ?: check_xattr(task, &file.summary.attr, writes);
	error = error ?: ask_home(task, &file, request->length);
	if (!error && writes)
		announce(task, &file);
	return error;
}

int bridge_listxattr(struct task *task)
{
	struct payload *payload = task->call->payload;
	struct found file;
	int error = find_file(task, &task->request->file, &file) ?: ask_home(task, &file, IO_MAX);
	size_t kept = 0;

	for (size_t at = 0, size; !error && at < payload->length; at += size) {
		const char *name = payload->memory + at;

		size = strnlen(name, payload->length - at - 1) + 1;
		if (is_root(task) || starts_with(name, "user.")) {
			memmove(payload->memory + kept, name, size);
			kept += size;
		}
	}
	return error ?: give(task, kept);
}
