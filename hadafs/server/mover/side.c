#include "hadafs/server/mover/side.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/survey.h"
#include "hadafs/server/store/pieces.h"
#include "lwfs/server/posix/posix.h"

/* The back end keeps up to a quarter of these. */
#define DESCRIPTORS 128

/* With more files than this, their file system is synced as a whole. */
#define FEW_FILES 32

static int open_global(struct side *side)
{
	const struct hadafs_settings *settings = side->mover->settings;

	if (settings->global_squashes_root)
		credential_squash_root(&side->user);
	if (!settings->global || become_server(side->mover) ||
	    posix_backend_open(settings->global, &settings->key, DESCRIPTORS, &side->backend))
		return -ENO_GLOBAL;
	posix_backend_set_read_only(side->backend, settings->global_is_read_only);
	return side->backend->start_thread(side->backend);
}

int sides_open(struct sides *sides, struct mover *mover, const struct credential *user,
	       uint32_t kind)
{
	struct side *hadafs = kind == STAGING_IN ? &sides->to : &sides->from;
	struct side *global = kind == STAGING_IN ? &sides->from : &sides->to;

	*global = (struct side){.mover = mover, .pair = sides, .user = *user, .sync_fd = -1};
	*hadafs = *global;
	hadafs->is_hadafs = true;
	hadafs->backend = &mover->bridge->backend;
	hadafs->buffer = must_realloc(NULL, IO_MAX);
	global->buffer = must_realloc(NULL, IO_MAX);
	return side_blame(global, open_global(global));
}

static void close_side(struct side *side)
{
	close_at_exit(&side->sync_fd);
	if (side->backend && !side->is_hadafs)
		posix_backend_close(side->backend);
	free(side->buffer);
}

void sides_close(struct sides *sides)
{
	close_side(&sides->from);
	close_side(&sides->to);
	become_server(sides->from.mover);
}

static int call(struct opened *file, const struct request *request, struct reply *reply)
{
	struct side *side = file->side;
	bool writes = request->op == OP_WRITE;
	struct payload payload = {
		.length = writes ? request->data_length : 0,
		.data = writes ? request->data : side->buffer,
		.memory = side->buffer,
		.pipe = {-1, -1},
	};
	struct call call = {.request = request,
			    .reply = reply,
			    .credential = &side->user,
			    .open = file->open,
			    .payload = &payload};
	int error = side->is_hadafs ? become_server(side->mover) : 0;

	*reply = (struct reply){0};
	error = error ?: file->backend->run(file->backend, &call);
	reply->data_length = (uint32_t)payload.length;
	if (!error)
		file->open = call.open;
	return side_blame(side, error);
}

int opened_call(struct opened *file, struct request request, struct reply *reply)
{
	struct file_ref whole = {.id = file->piece_of};
	struct reply unwanted;
	int error = call(file, &request, reply ?: &unwanted);

	if (!whole.id.ino || (error != -EBUSY && error != -EMOVED))
		return error;

	/* The piece is leaving this member, and the bridge knows how to follow it. */
	opened_close(file);
	*file = (struct opened){.side = file->side, .backend = file->side->backend};
	return call(file, &(struct request){OP_OPEN, OPEN_READ, .file = whole}, &unwanted)
		       ?: call(file, &request, reply ?: &unwanted);
}

int side_call(struct side *side, struct request request, struct reply *reply)
{
	return opened_call(&(struct opened){.side = side, .backend = side->backend}, request,
			   reply);
}

static int ask_for_attr(struct side *side, struct request request, struct attr *attr)
{
	struct reply reply;
	int error = side_call(side, request, &reply);

	*attr = error ? (struct attr){0} : reply.attr;
	return error;
}

int side_look_up(struct side *side, struct file_ref directory, const char *name, struct attr *attr)
{
	return ask_for_attr(side, (struct request){OP_LOOKUP, .file = directory, .name = name},
			    attr);
}

int side_describe(struct side *side, struct file_ref file, struct attr *attr)
{
	return ask_for_attr(side, (struct request){OP_GETATTR, .file = file}, attr);
}

int side_read_link(struct side *side, struct file_ref link, char target[PATH_MAX])
{
	struct reply reply;
	int error = side_call(
		side, (struct request){OP_READLINK, .file = link, .length = PATH_MAX - 1}, &reply);

	*(char *)mempcpy(target, side->buffer, error ? 0 : reply.data_length) = '\0';
	return error;
}

int side_remove(struct side *side, struct file_ref directory, const char *name, uint32_t mode)
{
	return side_call(side,
			 (struct request){S_ISDIR(mode) ? OP_RMDIR : OP_UNLINK, .file = directory,
					  .name = name},
			 NULL);
}

int side_open(struct side *side, struct file_ref ref, uint32_t flags, struct opened *file)
{
	*file = (struct opened){.side = side, .backend = side->backend};
	return opened_call(file, (struct request){OP_OPEN, flags, .file = ref}, NULL);
}

int side_create(struct side *side, struct file_ref directory, const char *name, struct opened *file,
		struct attr *attr)
{
	struct request request = {OP_CREATE, OPEN_READ | OPEN_WRITE | OPEN_EXCLUSIVE,
				  .file = directory, .name = name, .attr.mode = S_IFREG | 0600};
	struct reply reply;

	*file = (struct opened){.side = side, .backend = side->backend};

	int error = opened_call(file, request, &reply);

	*attr = reply.attr;
	return error;
}

int side_open_piece(struct side *side, struct file_id id, struct opened *file)
{
	struct request request = {OP_OPEN, OPEN_READ,
				  .file.id = piece_handle((struct piece_id){id.ino, 0})};

	*file = (struct opened){side, &side->mover->group->answers, .piece_of = id};
	return call(file, &request, &(struct reply){0});
}

void opened_close(struct opened *file)
{
	if (!file->open)
		return;
	if (file->side->is_hadafs)
		become_server(file->side->mover);
	file->backend->close(file->backend, file->open);
	file->open = NULL;
}

const struct summary *opened_layout(const struct opened *file)
{
	bool is_bridged = file->side->is_hadafs && file->backend == file->side->backend;

	return is_bridged ? &((struct open *)file->open)->file.summary : NULL;
}

int opened_write_behind(struct opened *file, uint64_t offset)
{
	if (file->side->is_hadafs)
		return 0;

	int fd = posix_descriptor(file->open);

	sync_file_range(fd, (off_t)offset, 0, SYNC_FILE_RANGE_WRITE);
	if (!offset)
		return 0;

	/* An error that is given here is not given again by fsync. */
	if (sync_file_range(fd, 0, (off_t)offset, SYNC_FILE_RANGE_WAIT_BEFORE) < 0)
		return side_blame(file->side, -errno);
	posix_fadvise(fd, 0, (off_t)offset, POSIX_FADV_DONTNEED);
	return 0;
}

void opened_drop_cache(struct opened *file)
{
	if (!file->side->is_hadafs)
		posix_fadvise(posix_descriptor(file->open), 0, 0, POSIX_FADV_DONTNEED);
}

/*
 * syncfs() gives the errors since its descriptor was opened, so that is the first file's. FUSE
 * does not pass the call on.
 */
static bool global_can_wait(struct side *side, int fd)
{
	struct statfs system;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return false;
	if (side->sync_fd < 0 && fstatfs(fd, &system) == 0 && system.f_type != FUSE_SUPER_MAGIC) {
		side->sync_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
		side->sync_device = status.st_dev;
	}
	return side->sync_fd >= 0 && side->sync_device == status.st_dev;
}

static bool hadafs_can_wait(struct side *side, const struct open *open)
{
	const struct group *group = side->mover->group;
	const struct summary *summary = &open->file.summary;

	if (side->sync_fd < 0)
		return false;
	return open->file.home == group->self && summary->stripe_count == 1 &&
	       summary->stripes[0] == group->self;
}

void side_expect_syncs(struct side *side, size_t count)
{
	side->syncs_together = count > FEW_FILES;
	if (side->syncs_together && side->is_hadafs && !become_server(side->mover))
		side->sync_fd = openat(side->mover->group->store.data, ".", O_RDONLY | O_CLOEXEC);
}

int opened_sync(struct opened *file)
{
	struct side *side = file->side;
	bool can_wait = side->syncs_together &&
			(side->is_hadafs ? hadafs_can_wait(side, file->open)
					 : global_can_wait(side, posix_descriptor(file->open)));

	side->owes_sync |= can_wait;
	return opened_call(file, (struct request){.op = can_wait ? OP_FLUSH : OP_FSYNC}, NULL);
}

int side_sync_directory(struct side *side, struct file_ref directory)
{
	AUTO_OPENED(opened);

	side->owes_logs |= side->is_hadafs;
	if (side->is_hadafs)
		return 0;

	int error = side_open(side, directory, OPEN_READ, &opened) ?: opened_sync(&opened);

	/* One may be closed to reading, and some file systems have nothing to sync. */
	return error == -EACCES || error == -EINVAL ? 0 : error;
}

static int sync_all_logs(struct side *side)
{
	struct group *group = side->mover->group;
	struct request request = question(ASK_SYNC, 0);
	struct patience patience = patience_of(group);
	AUTO_FREE struct survey *all = survey(group, NULL, 0, &request, &patience);

	return survey_error(all) ? -ESERVER_LOST : 0;
}

int side_settle(struct side *side)
{
	int error = side->is_hadafs ? become_server(side->mover) : 0;

	if (!error && side->owes_sync && syncfs(side->sync_fd) < 0)
		error = -errno;
	if (!error && side->owes_sync && side->is_hadafs)
		db_sync(side->mover->group->store.db);
	if (!error && side->owes_logs)
		error = sync_all_logs(side);
	side->owes_sync = side->owes_logs = false;
	return side_blame(side, error);
}
