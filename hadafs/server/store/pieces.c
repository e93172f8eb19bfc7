#include "hadafs/server/store/pieces.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "hadafs/server/store/quotas.h"

struct piece {
	struct holder holder;
	struct piece_id id;
	int fd;
	_Atomic uint64_t departed; /* the store's count, when this was last seen to be here */
	atomic_bool name_is_synced;
	pthread_mutex_t seeking;
	struct counted *counted; /* NULL if it is in no quota */
	bool is_arriving;	 /* it is counted, but never refused */
};

struct piece_path {
	char text[32];
};

static struct piece_path path_of(struct piece_id id)
{
	struct piece_path path;
	int length =
		sprintf(path.text, "%x/%" PRIx64, (unsigned)(id.file % PIECE_SHELVES), id.file);

	if (id.part)
		sprintf(path.text + length, ".%u", id.part);
	return path;
}

static struct piece_path shelf_of(uint64_t file)
{
	struct piece_path path = path_of((struct piece_id){file, 0});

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
	for (uint64_t shelf = 0; shelf < PIECE_SHELVES; shelf++)
		if (mkdirat(store->data, shelf_of(shelf).text, 0700) < 0 && errno != EEXIST)
			return -errno;
	return outcome(fsync(store->data));
}

/* The note of a piece that has left is a symbolic link. */
static int open_piece(struct store *store, struct piece_id id, int flags)
{
	int fd = openat(store->data, path_of(id).text, flags | O_NOFOLLOW | O_NOATIME | O_CLOEXEC,
			0600);

	return fd >= 0 ? fd : errno == EMFILE ? -ENFILE : errno == ELOOP ? -EMOVED : -errno;
}

int piece_open(struct store *store, struct piece_id id, uint32_t flags, uint64_t quota,
	       struct holder **result)
{
	const struct departure *departure = gate_enter(store->gates, id);
	uint64_t departed = store->departed;
	int fd = departure && departure->is_frozen ? -EBUSY
		 : flags & OPEN_TRUNCATE	   ? piece_remove(store, id)
						   : 0;

	fd = fd ?: open_piece(store, id, O_RDWR | (flags & OPEN_WRITE ? O_CREAT : 0));
	gate_leave(store->gates, id);
	if (fd < 0)
		return fd;

	struct piece *piece = must_realloc(NULL, sizeof(*piece));

	*piece = (struct piece){
		.id = id, .fd = fd, .departed = departed, .seeking = PTHREAD_MUTEX_INITIALIZER};
	piece->counted = quota ? counted_open(store, id, quota) : NULL;
	piece->is_arriving = flags & OPEN_TRUNCATE;
	*result = &piece->holder;
	return 0;
}

int piece_descriptor(struct store *store, struct piece_id id, uint32_t flags)
{
	return open_piece(store, id, open_flags_to_posix(flags & (OPEN_READ | OPEN_WRITE)));
}

void piece_close(struct holder *holder)
{
	struct piece *piece = container_of(holder, struct piece, holder);

	close(piece->fd);
	if (piece->counted)
		counted_close(piece->counted);
	free(piece);
}

int piece_measure(struct store *store, struct piece_id id, struct piece_status *status)
{
	struct stat found;

	if (fstatat(store->data, path_of(id).text, &found, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	*status = (struct piece_status){(uint64_t)found.st_size, (uint64_t)found.st_blocks,
					found.st_mtim};
	return S_ISLNK(found.st_mode) ? -EMOVED : 0;
}

int piece_set_mtime(struct store *store, struct piece_id id, struct timespec mtime)
{
	AUTO_CLOSE int fd = open_piece(store, id, O_RDWR);

	if (fd < 0)
		return fd;
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	return outcome(futimens(fd, (struct timespec[]){mtime, mtime}));
}

int piece_remove(struct store *store, struct piece_id id)
{
	if (unlinkat(store->data, path_of(id).text, 0) < 0 && errno != ENOENT)
		return -errno;
	quotas_drop_piece(store, id);
	return 0;
}

int piece_forward(struct store *store, struct piece_id id, unsigned member)
{
	static const char temporary[] = "note";
	char number[16];

	snprintf(number, sizeof(number), "%u", member);
	unlinkat(store->data, temporary, 0);
	if (symlinkat(number, store->data, temporary) < 0 ||
	    renameat(store->data, temporary, store->data, path_of(id).text) < 0)
		return -errno;
	store->departed++;
	quotas_drop_piece(store, id);
	return 0;
}

int piece_find_forwarding(struct store *store, struct piece_id id)
{
	char number[16] = "";

	if (readlinkat(store->data, path_of(id).text, number, sizeof(number) - 1) < 0)
		return -errno;
	return (int)(strtoul(number, NULL, 10) % GROUP_MEMBERS_MAX);
}

int pieces_sync_names(struct store *store)
{
	int error = 0;

	for (uint64_t shelf = 0; shelf < PIECE_SHELVES && !error; shelf++) {
		AUTO_CLOSE int fd = open_shelf(store, shelf);

		error = outcome(fd < 0 ? fd : fsync(fd));
	}
	return error;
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

	AUTO_CLOSE int shelf = open_shelf(store, piece->id.file);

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

static int serve(struct store *store, struct piece *piece, struct call *call)
{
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

/* Returns the bytes that it has reserved, or -EDQUOT. */
static int64_t reserve(struct piece *piece, const struct request *request)
{
	uint64_t length = request_growth(request), offset = request->offset;
	uint64_t cost = quota_cost(request->op == OP_APPEND ? UINT64_MAX : offset, length);

	if (!length || counted_reserve(piece->counted, cost, piece->is_arriving))
		return length ? (int64_t)cost : 0;

	LOCKED(&piece->seeking);
	if (request->op == OP_APPEND)
		offset = (uint64_t)lseek(piece->fd, 0, SEEK_END);
	return counted_reserve_range(piece->counted, piece->fd, offset, length);
}

static int serve_counted(struct store *store, struct piece *piece, struct call *call)
{
	const struct request *request = call->request;
	int64_t reserved = reserve(piece, request);

	if (reserved < 0)
		return (int)reserved;

	int error = serve(store, piece, call);

	if (request->op == OP_FALLOCATE && request_growth(request))
		counted_extend(piece->counted, request->offset + request->length);
	if (request->op != OP_READ)
		counted_spend(piece->counted, (uint64_t)reserved);
	return error;
}

static int check_still_here(struct store *store, struct piece *piece)
{
	uint64_t departed = store->departed;
	struct stat status;

	if (piece->departed == departed)
		return 0;

	/* A piece that is open loses its name only by leaving. */
	if (fstat(piece->fd, &status) == 0 && !status.st_nlink)
		return -EMOVED;
	piece->departed = departed;
	return 0;
}

static void note_change(struct departure *departure, const struct call *call)
{
	const struct request *request = call->request;

	if (request->op == OP_WRITE)
		departure_note(departure, request->offset, request->data_length);
	else if (request->op == OP_APPEND)
		departure_note(departure, call->reply->offset - call->reply->count,
			       call->reply->count);
	else if (request->op == OP_TRUNCATE || request->op == OP_FALLOCATE)
		departure->is_reshaped = true;
}

int piece_serve(struct store *store, struct call *call)
{
	struct piece *piece = container_of(call->open, struct piece, holder);
	struct departure *departure = gate_enter(store->gates, piece->id);
	int error = departure && departure->is_frozen ? -EBUSY : check_still_here(store, piece);

	if (!error) {
		struct timing timing = vitals_begin(&store->vitals, call->request);

		error = (piece->counted ? serve_counted : serve)(store, piece, call);
		vitals_end(&store->vitals, &timing, error);
		if (departure)
			note_change(departure, call);
	}
	gate_leave(store->gates, piece->id);
	return error;
}

int pieces_list_shelf(struct store *store, unsigned shelf, piece_visitor *visit, void *context)
{
	int fd = open_shelf(store, shelf);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	int error = 0;

	if (!listing) {
		close_at_exit(&fd);
		return -EIO;
	}
	for (struct dirent *entry; !error && (entry = readdir(listing));) {
		char *end;
		struct piece_id id = {strtoull(entry->d_name, &end, 16), 0};

		id.part = *end == '.' ? (uint32_t)strtoul(end + 1, NULL, 10) : 0;
		error = id.file ? visit(context, id) : 0;
	}
	closedir(listing);
	return error;
}

int pieces_list(struct store *store, piece_visitor *visit, void *context)
{
	int error = 0;

	for (unsigned shelf = 0; shelf < PIECE_SHELVES && !error; shelf++)
		error = pieces_list_shelf(store, shelf, visit, context);
	return error;
}
