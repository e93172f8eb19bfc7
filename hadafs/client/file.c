#include "hadafs/client/file.h"

#include "lwfs/client/locking.h"
#include "lwfs/client/moving.h"

/* Unless `surely`, it doesn't wait to hear that the server is done. */
static void close_token(struct bridge *bridge, uint64_t token, uint64_t site, bool surely)
{
	struct request request = {.op = OP_CLOSE, .token = token, .site = site};
	struct bridge_waiter wait = bridge_waiter(bridge, false);

	if (surely || client_tell(&bridge->client, &request, &wait.waiter))
		bridge_call(bridge, &request, &(struct reply){0});
}

int file_adopt(struct hadafs *fs, const char *name, int posix_flags, const struct reply *reply,
	       struct hadafs_file **result)
{
	size_t name_size = strlen(name) + 1;
	struct hadafs_file *file = malloc(sizeof(*file) + name_size);

	if (!file) {
		close_token(&fs->bridge, reply->token, reply->site, false);
		return -ENOMEM;
	}
	*file = (struct hadafs_file){
		.fs = fs,
		.id = reply->attr.id,
		.flags = open_flags_from_posix(posix_flags) & ~(OPEN_TRUNCATE | OPEN_EXCLUSIVE),
		.is_directory = S_ISDIR(reply->attr.mode),
		.is_synchronous = fs->strict || (posix_flags & (O_SYNC | O_DSYNC | O_DIRECT)),
		.needs_flush = reply->flags & OPENED_NEEDS_FLUSH,
		.is_dirty = posix_flags & O_TRUNC,
		.position = PTHREAD_MUTEX_INITIALIZER,
		.reopening = PTHREAD_MUTEX_INITIALIZER,
		.borrowing = PTHREAD_MUTEX_INITIALIZER,
		.token = reply->token,
		.site = reply->site,
		.unsynced.is_needless = posix_flags & O_DSYNC,
	};
	memcpy(file->name, name, name_size);
	lanes_note_change(file);
	connection_add_file(file);
	*result = file;
	return 0;
}

int file_close(struct hadafs_file *file)
{
	struct bridge_waiter wait = bridge_waiter(&file->fs->bridge, false);

	file_post_usage(file);
	lanes_leave(file);
	loan_end(&file->loan, &file->fs->bridge.client, &wait.waiter);
	file_publish(file);
	if (file->token)
		close_token(&file->fs->bridge, file->token, file->site,
			    file_holds_locks(file) || unsynced_is_old(&file->unsynced, file->site));
	connection_remove_file(file);

	int error = file_late_error(file);

	free(file->locked.items);
	free(file->listing);
	free(file);
	return error;
}

void file_inherit(struct hadafs_file *file)
{
	/* Another thread may have been moving the ranges. */
	if (pthread_mutex_trylock(&file->reopening) == 0)
		free(file->locked.items);
	pthread_mutex_init(&file->position, NULL);
	pthread_mutex_init(&file->reopening, NULL);
	pthread_mutex_init(&file->borrowing, NULL);
	loan_end(&file->loan, NULL, NULL);
	file->token = 0;
	file->unsynced = (struct unsynced){.is_needless = file->unsynced.is_needless};
	file->usage = (struct call_tally){0};
	file->lock_owner = 0;
	file->locked = (struct ranges){0};
	file->has_flock = false;
	file->lost_lock = false;
	file->is_dirty = false;
	file->is_written_behind = false;
	file->late_error = 0;
	file->late_error_is_told = false;
}

static struct request open_again(const struct hadafs_file *file)
{
	return (struct request){
		.op = OP_OPEN,
		.flags = file->flags | OPEN_AGAIN,
		.file = {file->id, file->name},
	};
}

/* The caller holds `reopening`. */
static int reopen(struct hadafs_file *file, uint64_t lost_token)
{
	struct request request = open_again(file);
	struct reply reply = {0};

	if (file->token != lost_token)
		return 0;
	file->lost_lock = file_holds_locks(file);

	int error = bridge_call(&file->fs->bridge, &request, &reply);

	if (!error) {
		file->site = reply.site;
		file->token = reply.token;
	}
	return error == -EACCES || error == -ENOENT ? -ESTALE : error;
}

bool file_is_misplaced(const struct hadafs_file *file)
{
	return bridge_destination(&file->fs->bridge, file->site) != NO_SERVER && file->token &&
	       clock_now() >= file->stays_until;
}

void file_follow_locked(struct hadafs_file *file)
{
	struct bridge *bridge = &file->fs->bridge;
	struct bridge_waiter wait = bridge_waiter(bridge, false);
	struct move move = {open_again(file), file->token, file->site, &file->unsynced, 0};
	unsigned server = bridge_destination(bridge, move.site);

	if (server == NO_SERVER || !move.token || file->is_written_behind)
		return;
	if (file_holds_locks(file) || move_open(&bridge->client, &move, server, &wait.waiter)) {
		file->stays_until = clock_now() + MOVE_RETRY_PAUSE;
		return;
	}
	file->site = move.site;
	file->token = move.token;
	file_fail_late(file, move.late_error);
}

static int call_once(struct hadafs_file *file, struct request *request, struct reply *reply)
{
	request->token = file->token;
	request->site = file->site;
	if (file->lost_lock && request_relies_on_locks(request))
		return -EIO;
	return request->token ? bridge_call_open(&file->fs->bridge, &file->unsynced, request, reply)
			      : -ENOTOKEN;
}

int file_call_locked(struct hadafs_file *file, struct request *request, struct reply *reply)
{
	int error;

	while ((error = call_once(file, request, reply)) == -ENOTOKEN) {
		error = reopen(file, request->token);
		if (error)
			break;
	}
	return error;
}

int file_call(struct hadafs_file *file, struct request *request, struct reply *reply)
{
	if (file_is_misplaced(file) && pthread_mutex_trylock(&file->reopening) == 0) {
		file_follow_locked(file);
		pthread_mutex_unlock(&file->reopening);
	}

	int error = call_once(file, request, reply);

	if (error != -ENOTOKEN)
		return error;
	LOCKED(&file->reopening);
	return reopen(file, request->token) ?: file_call_locked(file, request, reply);
}

int file_ask(struct hadafs_file *file, struct request *request, struct reply *reply)
{
	lanes_settle(&file->fs->lanes, file);
	return file_call(file, request, reply);
}

void file_publish(struct hadafs_file *file)
{
	lanes_settle(&file->fs->lanes, file);
	if (file->needs_flush && atomic_exchange(&file->is_dirty, false))
		file_fail_late(file, file_call(file, &(struct request){.op = OP_FLUSH},
					       &(struct reply){0}));
}

void file_fail_late(struct hadafs_file *file, int error)
{
	/* Programs repeat a call after EINTR, and that would mend nothing. */
	atomic_compare_exchange_strong(&file->late_error, &(int){0},
				       error == -EINTR ? -EIO : error);
}

int file_late_error(struct hadafs_file *file)
{
	return file->late_error
		       ?: unsynced_check(&file->unsynced, file->fs->bridge.settings.servers);
}

int file_sync(struct hadafs_file *file)
{
	struct request request = {.op = OP_FSYNC};

	lanes_settle(&file->fs->lanes, file);

	struct sync sync = {open_again(file), 0, clock_now(), &file->unsynced};
	int error = file_call(file, &request, &(struct reply){0});

	sync.site = request.site;
	return error ?: bridge_finish_sync(&file->fs->bridge, &sync);
}

int file_take_late_error(struct hadafs_file *file)
{
	int error = file->late_error;

	return error && !atomic_exchange(&file->late_error_is_told, true) ? error : 0;
}
