/* rofs build. The server does the work. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "rofs/command/command.h"
#include "rofs/order.h"

/* A directory on the LWFS mount is known to the servers by its place in the export. */
static struct path global_path(const struct config *config, const char *directory)
{
	const char *mount = config->lwfs.service.mount, *export = config->lwfs.export;
	AUTO_FREE char *real = realpath(directory, NULL) ?: path_absolute(NULL, directory);
	const char *path = real ?: directory;

	if (mount && export && path_is_within(path, mount))
		return path_format("%s%s", export, path + strlen(mount));
	return path_format("%s", path);
}

static int read_trace(struct call *call, char *text, size_t *size)
{
	FILE *file = fopen(call->order_by, "re");
	struct order *order = NULL;
	struct problem cause = {"it is over 16 MiB"};

	*size = file ? fread(text, 1, ORDER_MAX_SIZE + 1, file) : 0;

	int error = !file || ferror(file) ? problem_set(&cause, -errno, "%m") : 0;

	if (file)
		fclose(file);
	error = error ?: *size > ORDER_MAX_SIZE ? -EFBIG : order_parse(text, *size, &order, &cause);
	if (!error && !order)
		error = problem_set(&cause, -EINVAL,
				    "it names no file; make one with 'rofs trace'");
	order_free(&order);
	return error ? problem_set(&call->problem, error, "cannot use the trace %s: %.400s",
				   call->order_by, cause.text)
		     : 0;
}

int run_build(struct call *call)
{
	struct path directory = global_path(&call->config, call->operands[0]);
	AUTO_FREE char *trace = malloc(ORDER_MAX_SIZE + 1);
	AUTO_CLIENT struct client client = {0};
	json_auto_t *reply = NULL;
	json_int_t audience = AUDIENCE_NOBODY;
	size_t size = 0;
	int error = trace ? audience_parse(call->share, &audience, &call->problem)
			  : problem_set(&call->problem, -ENOMEM, "out of memory");

	if (!error && strlen(directory.text) >= PATH_MAX)
		error = problem_set(&call->problem, -ENAMETOOLONG,
				    "the directory's path is too long");
	if (!error && call->order_by)
		error = read_trace(call, trace, &size);
	error = error ?: call_connect_to_change(call, &client);
	if (error)
		return error;
	error = message_send(&client.channel,
			     json_pack("{s:s, s:b, s:s, s:I, s:o}", "op", "build", "quick",
				       call->quick, "label", label_text(&call->label).text,
				       "audience", audience, "directory",
				       json_hex(directory.text, strlen(directory.text))))
			?: channel_send_bytes(&client.channel, trace, size);
	error = client_explain(&client, error, &call->problem)
			?: client_await(&client, &reply, &call->problem);
	return error ?: print_outcome(call, "Built", reply);
}
