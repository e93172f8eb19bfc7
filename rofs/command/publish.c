/* rofs publish: checks a ready image, and sends it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "core/setup/size.h"
#include "core/wire.h"
#include "rofs/command/command.h"
#include "rofs/digest.h"
#include "rofs/node/tools.h"

#define EROFS_SUPER_AT 1024
#define EROFS_MAGIC 0xe0f5e1e2

/*
 * unsquashfs unpacks every table and block into its own stdin, which is /dev/null. It must not be
 * given that name, since it removes its output when it fails.
 */
static int check_squashfs(const char *path, struct problem *cause)
{
	AUTO_FREE char *absolute = realpath(path, NULL);

	show_progress("checking");
	return tool_run_for((const char *[]){"unsquashfs", "-quiet", "-no-progress",
					     "-strict-errors", "-pf", "/proc/self/fd/0",
					     absolute ?: path, NULL},
			    0, cause);
}

static int recognise(struct call *call, int file, uint64_t size, enum image_type *type)
{
	const char *path = call->operands[0];
	uint8_t start[EROFS_SUPER_AT + 64] = {0};
	struct wire squashfs = wire_over(start + 40, 8);
	struct wire erofs = wire_over(start + EROFS_SUPER_AT, 4);
	struct wire erofs_blocks = wire_over(start + EROFS_SUPER_AT + 36, 4);
	struct problem cause = {"it is cut short"};
	int error = 0;

	if (pread(file, start, sizeof(start), 0) < 0)
		return problem_set(&call->problem, -errno, "cannot read %s: %m", path);
	if (call->raw) {
		*type = IMAGE_RAW;
	} else if (!memcmp(start, "hsqs", 4)) {
		*type = IMAGE_SQUASHFS;
		error = wire_get64(&squashfs) > size ? -EBADMSG : check_squashfs(path, &cause);
	} else if (wire_get32(&erofs) == EROFS_MAGIC) {
		*type = IMAGE_EROFS;
		if (wire_get32(&erofs_blocks) > size >> (start[EROFS_SUPER_AT + 12] & 31))
			error = -EBADMSG;
	} else {
		return problem_set(
			&call->problem, -EINVAL,
			"%s is neither squashfs nor EROFS; add --raw to serve it as a disk", path);
	}
	if (error == -ENOENT)
		return problem_set(&call->problem, error, "cannot check %s: %.400s", path,
				   cause.text);
	return error ? problem_set(&call->problem, error, "%s is damaged (%.400s); make it again",
				   path, cause.text)
		     : 0;
}

/* A disk is whole blocks, so the last is filled with zeros. */
static int send_image(struct call *call, struct client *client, int file, uint64_t size)
{
	char *buffer = malloc(FRAME_BULK_MAX), text[IMAGE_DIGEST_SIZE];
	int error = buffer ? 0 : -ENOMEM;
	struct digest digest;

	digest_start(&digest);
	for (uint64_t at = 0; !error && at < size; at += FRAME_BULK_MAX) {
		size_t length = min(size - at, FRAME_BULK_MAX),
		       padding = -length % IMAGE_BLOCK_SIZE;

		if (pread(file, buffer, length, (off_t)at) != (ssize_t)length) {
			free(buffer);
			return problem_set(&call->problem, -EIO, "cannot read all of %s; try again",
					   call->operands[0]);
		}
		memset(buffer + length, 0, padding);
		digest_add(&digest, buffer, length + padding);
		show_progress(
			path_format("sending: %s of %s", size_label(at).text, size_label(size).text)
				.text);
		error = channel_send_piece(&client->channel, buffer, length + padding);
	}
	free(buffer);
	digest_finish(&digest, text);
	error = error ?: channel_send_piece(&client->channel, NULL, 0);
	error = error ?: message_send(&client->channel, json_pack("{s:s}", "digest", text));
	return client_explain(client, error, &call->problem);
}

int run_publish(struct call *call)
{
	const char *path = call->operands[0];
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO_CLIENT struct client client = {0};
	json_auto_t *reply = NULL;
	enum image_type type = IMAGE_RAW;
	json_int_t audience;
	struct stat status;

	if (file < 0 || fstat(file, &status))
		return problem_set(&call->problem, -errno, "cannot read %s: %m", path);
	if (!S_ISREG(status.st_mode) || !status.st_size)
		return problem_set(&call->problem, -EINVAL, "%s is %s", path,
				   S_ISREG(status.st_mode)
					   ? "empty; name an image"
					   : "not a file; for a directory, use 'rofs build'");
	int error = audience_parse(call->share, &audience, &call->problem);

	error = error ?: recognise(call, file, (uint64_t)status.st_size, &type);
	error = error ?: call_connect_to_change(call, &client);
	error = error
			?: rofs_call(&client,
				     json_pack("{s:s, s:s, s:I, s:s}", "op", "publish", "label",
					       label_text(&call->label).text, "audience", audience,
					       "type", image_type_names[type]),
				     NULL, &call->problem);
	error = error ?: send_image(call, &client, file, (uint64_t)status.st_size);
	error = error ?: client_await(&client, &reply, &call->problem);
	return error ?: print_outcome(call, "Published", reply);
}
