#include "hadafs/server/store/pieces.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* Creates in one directory wait for each other. */
#define SHELVES 16

struct piece {
	struct holder holder;
	uint64_t file;
	int fd;
	atomic_bool name_is_synced;
	pthread_mutex_t seeking;
};

struct piece_path {
	char text[24];
};

static struct piece_path path_of(uint64_t file)
{
	struct piece_path path;

	snprintf(path.text, sizeof(path.text), "%x/%" PRIx64, (unsigned)(file % SHELVES), file);
	return path;
}

static struct piece_path shelf_of(uint64_t file)
{
	struct piece_path path = path_of(file);

	*strchr(path.text, '/') = '\0';
	return path;
}

static int open_shelf(const struct store *store, uint64_t file)
{
	return openat(store->data, shelf_of(file).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int outcome(long result)
{
	return result < 0 ? -errno : 0;
}

void code_piece_status(struct codec codec, struct piece_status *status)
{
	code64(codec, &status->size);
	code64(codec, &status->blocks);
	code_time(codec, &status->mtime);
}

int pieces_start(struct store *store, bool is_new)
{
	if (is_new)
		mkdirat(store->directory, "data", 0700);
	store->data = openat(store->directory, "data", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->data < 0 || !is_new)
		return outcome(store->data);

	/* The directory may be one that others can enter. */
	if (fchmodat(store->directory, "db", 0700, 0) < 0)
		return -errno;
	for (uint64_t shelf = 0; shelf < SHELVES; shelf++)
		if (mkdirat(store->data, shelf_of(shelf).text, 0700) < 0 && errno != EEXIST)
			return -errno;
	return outcome(fsync(store->data));
}

int piece_open(struct store *store, uint64_t file, bool makes, struct holder **result)
{
	int fd = openat(store->data, path_of(file).text,
			O_RDWR | O_NOATIME | O_CLOEXEC | (makes ? O_CREAT : 0), 0600);

	if (fd < 0)
		return errno == EMFILE ? -ENFILE : -errno;

	struct piece *piece = must_realloc(NULL, sizeof(*piece));

	*piece = (struct piece){.file = file, .fd = fd, .seeking = PTHREAD_MUTEX_INITIALIZER};
	*result = &piece->holder;
	return 0;
}

int piece_descriptor(struct store *store, uint64_t file, uint32_t flags)
{
	int access = open_flags_to_posix(flags & (OPEN_READ | OPEN_WRITE));
	int fd = openat(store->data, path_of(file).text, access | O_NOATIME | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

void piece_close(struct holder *holder)
{
	struct piece *piece = container_of(holder, struct piece, holder);

	close(piece->fd);
	free(piece);
}

int piece_measure(struct store *store, uint64_t file, struct piece_status *status)
{
	struct stat found;

	if (fstatat(store->data, path_of(file).text, &found, 0) < 0)
		return -errno;
	*status = (struct piece_status){(uint64_t)found.st_size, (uint64_t)found.st_blocks,
					found.st_mtim};
	return 0;
}

int piece_remove(struct store *store, uint64_t file)
{
	return unlinkat(store->data, path_of(file).text, 0) < 0 && errno != ENOENT ? -errno : 0;
}

static int append(struct piece *piece, const struct request *request, struct reply *reply)
{
	struct iovec part = {(void *)request->data, request->data_length};

	LOCKED(&piece->seeking);
	ssize_t written = pwritev2(piece->fd, &part, 1, -1, RWF_APPEND);

	if (written < 0)
		return -errno;
	reply->count = (uint64_t)written;
	reply->offset = (uint64_t)lseek(piece->fd, 0, SEEK_CUR);
	return 0;
}

static int seek(struct piece *piece, const struct request *request, struct reply *reply)
{
	LOCKED(&piece->seeking);
	off_t found = lseek(piece->fd, (off_t)request->offset,
			    request->flags & SEEK_FOR_HOLE ? SEEK_HOLE : SEEK_DATA);

	reply->offset = (uint64_t)found;
	return outcome(found);
}

static int sync_piece(struct store *store, struct piece *piece, bool data_only)
{
	int error = outcome(data_only ? fdatasync(piece->fd) : fsync(piece->fd));

	if (error || piece->name_is_synced)
		return error;

	AUTO_CLOSE int shelf = open_shelf(store, piece->file);

	error = outcome(shelf < 0 ? shelf : fsync(shelf));
	piece->name_is_synced = !error;
	return error;
}

static int allocate(struct store *store, struct piece *piece, const struct request *request)
{
	int error =
		request->flags & FALLOC_FL_PUNCH_HOLE ? 0 : store_charge(store, request->length);

	return error
		       ?: outcome(fallocate(piece->fd, (int)request->flags, (off_t)request->offset,
					    (off_t)request->length));
}

int piece_serve(struct store *store, struct call *call)
{
	struct piece *piece = container_of(call->open, struct piece, holder);
	const struct request *request = call->request;

	switch (request->op) {
	case OP_READ:
		return payload_read(call->payload, piece->fd, request->offset, request->length);
	case OP_WRITE:
		return store_charge(store, request->data_length)
			       ?: payload_write(call->payload, piece->fd, request->offset);
	case OP_APPEND:
		return store_charge(store, request->data_length)
			       ?: append(piece, request, call->reply);
	case OP_TRUNCATE:
		return outcome(ftruncate(piece->fd, (off_t)request->length));
	case OP_FALLOCATE:
		return allocate(store, piece, request);
	case OP_SEEK:
		return seek(piece, request, call->reply);
	case OP_FSYNC:
		return sync_piece(store, piece, request->flags & FSYNC_DATA_ONLY);
	default:
		return -EOPNOTSUPP;
	}
}

int pieces_list(struct store *store, int (*visit)(void *context, uint64_t file), void *context)
{
	int error = 0;

	for (uint64_t shelf = 0; shelf < SHELVES && !error; shelf++) {
		int fd = open_shelf(store, shelf);
		DIR *listing = fd < 0 ? NULL : fdopendir(fd);

		if (!listing) {
			close_at_exit(&fd);
			return -EIO;
		}
		for (struct dirent *entry; !error && (entry = readdir(listing));) {
			uint64_t file = strtoull(entry->d_name, NULL, 16);

			error = file ? visit(context, file) : 0;
		}
		closedir(listing);
	}
	return error;
}
