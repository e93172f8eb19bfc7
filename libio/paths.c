#include "libio/paths.h"

#include "libio/directories.h"
#include "libio/report.h"
#include "lwfs/client/stat.h"

/* For an answer that nobody wants, only to keep the connection. The path may now be a local one. */
#define DISCARD_PATIENCE (20 * NS_PER_MS)

/* Only the errors that programs expect are returned. For the rest, the kernel tries again. */
static int ask(struct call *call, struct place *place, struct request *request, struct reply *reply)
{
	request->file.id = place->directory.id;
	request->name = place->name;

	int error = client_call(&place->directory.mount->client, request, reply, &call->waiter);
	bool may_have_run = error == -EIO && request->op != OP_LOOKUP;

	if (!error || error == -ENOENT || error == -EEXIST || may_have_run)
		return error;
	place->directory.until = 0;
	directory_remember(&place->directory);
	return after_failure(error);
}

/* Gives -EAGAIN if the guess was wrong, or the answer is one for ask() to deal with. */
static int ask_ahead(struct call *call, struct place *place, struct request *request,
		     struct reply *reply)
{
	struct channel *channel;
	int status = 0;
	int error = channel_take(&place->directory.mount->client, &channel, &call->waiter);

	if (error)
		return error == -EINTR ? error : -EAGAIN;
	request->file.id = place->directory.id;
	request->name = place->name;
	error = channel_send(channel, request, 1, true, &call->waiter);

	bool is_right = !error && place_confirm(place);
	struct waiter brief = waiter_for(DISCARD_PATIENCE);

	error = error
			?: channel_receive(channel, request->op, reply, &status,
					   is_right ? &call->waiter : &brief);
	channel_give(channel);
	if (error == -EINTR)
		return error;
	return !error && is_right && (!status || status == -ENOENT) ? status : -EAGAIN;
}

/* `*tick` is the board's from before the request. */
static int glance(struct call *call, struct place *place, struct reply *reply, uint64_t *tick)
{
	struct request request = {.op = OP_LOOKUP, .flags = LOOKUP_GLANCE};

	if (place_guess(call, place)) {
		*tick = place->directory.mount->board->tick;

		int error = ask_ahead(call, place, &request, reply);

		if (error != -EAGAIN)
			return error;
	}
	if (place_find(call, place, false))
		return TO_KERNEL;
	*tick = place->directory.mount->board->tick;
	return ask(call, place, &request, reply);
}

static int counted(int result)
{
	tally(TALLY_METADATA_OPS, result != TO_KERNEL);
	return result;
}

int path_stat(int start, const char *path, bool follows, struct stat *status,
	      uint64_t *kernel_mount)
{
	CALL(call);
	struct place place = {.start = start, .path = path};
	struct reply reply = {0};
	uint64_t tick = 0;
	int error = status ? glance(&call, &place, &reply, &tick) : TO_KERNEL;

	if (error)
		return counted(error);

	struct mount *mount = place.directory.mount;

	if (S_ISLNK(reply.attr.mode) && follows)
		return fall_back(FALLBACK_PATH);
	if (S_ISREG(reply.attr.mode) && board_staged_since(mount->board, reply.attr.id.ino, tick)) {
		stages_flush_all(&call);
		return fall_back(FALLBACK_CONTENDED);
	}
	*status = stat_of(&reply.attr);
	status->st_dev = mount->welcome.device;
	if (kernel_mount)
		*kernel_mount = place.directory.kernel_mount;
	return counted(0);
}

/* Has the kernel forget what the change has made untrue. `removed` may be NULL. */
static void tell_mount(struct call *call, struct place *place, const struct attr *removed)
{
	struct directory *directory = &place->directory;
	const struct board *board = directory->mount->board;
	struct control_request request = {.kind = CONTROL_NOTICE, .directory = directory->id};
	bool file_matters =
		removed && (removed->nlink > 1 || board_is_watched(board, removed->id.ino));
	uint64_t answer;

	if (!file_matters && !board_is_watched(board, directory->id.ino))
		return;
	if (removed)
		request.removed = removed->id;
	stpcpy(request.name, place->name);
	mount_ask(directory->mount, &request, -1, &answer, &call->waiter);

	/* As while it is open, or was just listed. */
	directory->changes_are_dear = board_is_watched(board, directory->id.ino);
	if (directory->changes_are_dear)
		directory_remember(directory);
}

int path_unlink(int start, const char *path)
{
	CALL(call);
	struct place place = {.start = start, .path = path};
	struct reply reply = {0};

	if (place_find(&call, &place, true))
		return TO_KERNEL;

	int error = ask(&call, &place, &(struct request){.op = OP_UNLINK}, &reply);

	if (!error)
		tell_mount(&call, &place, &reply.attr);
	return counted(error);
}

int path_mkdir(int start, const char *path, mode_t mode)
{
	CALL(call);
	struct place place = {.start = start, .path = path};
	struct reply reply = {0};

	if (place_find(&call, &place, true))
		return TO_KERNEL;

	long mask = umask_peek();

	if (mask < 0)
		return fall_back(FALLBACK_UNSUPPORTED);

	struct request request = {
		.op = OP_MAKE,
		.attr.mode = S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)),
		.umask = (uint32_t)mask,
	};
	int error = ask(&call, &place, &request, &reply);

	if (!error)
		tell_mount(&call, &place, NULL);
	return counted(error);
}
