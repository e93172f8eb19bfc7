/* Extended attributes, and layouts, which are one of them. */
#include <inttypes.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "core/setup/size.h"
#include "hadafs/client/place.h"
#include "hadafs/layout.h"

static int ask_by_name(struct hadafs *fs, const char *path, const struct request *request,
		       struct reply *reply)
{
	if (request->name && (!request->name[0] || strlen(request->name) > XATTR_NAME_MAX))
		return -ERANGE;
	return path_ask(fs, path, true, request, reply);
}

static ssize_t fetch(struct hadafs *fs, const char *path, enum op op, const char *name, void *value,
		     size_t size)
{
	struct request request = {
		.op = op, .name = name, .length = min(size, (size_t)XATTR_SIZE_MAX)};
	struct reply reply = {.data = value};
	int error = ask_by_name(fs, path, &request, &reply);

	return error ?: (ssize_t)(size ? reply.data_length : reply.count);
}

ssize_t hadafs_getxattr(struct hadafs *fs, const char *path, const char *name, void *value,
			size_t size)
{
	return outcome(fetch(fs, path, OP_GETXATTR, name, value, size));
}

ssize_t hadafs_listxattr(struct hadafs *fs, const char *path, char *names, size_t size)
{
	return outcome(fetch(fs, path, OP_LISTXATTR, NULL, names, size));
}

int hadafs_setxattr(struct hadafs *fs, const char *path, const char *name, const void *value,
		    size_t size, int flags)
{
	struct request request = {
		.op = OP_SETXATTR,
		.flags = flags,
		.name = name,
		.data = value,
		.data_length = (uint32_t)size,
	};

	if (flags & ~(XATTR_CREATE | XATTR_REPLACE))
		return outcome(-EINVAL);
	if (size > XATTR_SIZE_MAX)
		return outcome(-E2BIG);
	return outcome(ask_by_name(fs, path, &request, &(struct reply){0}));
}

int hadafs_removexattr(struct hadafs *fs, const char *path, const char *name)
{
	struct request request = {.op = OP_REMOVEXATTR, .name = name};

	return outcome(ask_by_name(fs, path, &request, &(struct reply){0}));
}

int hadafs_set_layout(struct hadafs *fs, const char *path, int layout, uint64_t stripe_size)
{
	char text[LAYOUT_TEXT_SIZE];

	if (layout != HADAFS_STRIPED && (layout != HADAFS_LOCAL || stripe_size))
		return outcome(-EINVAL);
	if (stripe_size)
		snprintf(text, sizeof(text), "striped %" PRIu64, stripe_size);
	else
		stpcpy(text, layout == HADAFS_LOCAL ? "local" : "striped");
	return hadafs_setxattr(fs, path, LAYOUT_XATTR, text, strlen(text), 0);
}

/* Gives -EOPNOTSUPP for a layout of some later release. */
static int parse_layout(char *text, int *layout, uint64_t *stripe_size)
{
	const char *kind = strsep(&text, " ");

	*layout = strcmp(kind, "local") == 0 ? HADAFS_LOCAL : HADAFS_STRIPED;
	*stripe_size = *layout == HADAFS_LOCAL ? 0 : STRIPE_SIZE_DEFAULT;
	if (*layout == HADAFS_STRIPED && strcmp(kind, "striped") != 0)
		return -EOPNOTSUPP;
	return text && size_parse(text, stripe_size) ? -EOPNOTSUPP : 0;
}

int hadafs_get_layout(struct hadafs *fs, const char *path, int *layout, uint64_t *stripe_size)
{
	char text[LAYOUT_TEXT_SIZE] = "";
	ssize_t length = fetch(fs, path, OP_GETXATTR, LAYOUT_XATTR, text, sizeof(text) - 1);

	return outcome(length < 0 ? length : parse_layout(text, layout, stripe_size));
}
