#include "rofs/server/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <uthash.h>

#include "core/clock.h"
#include "core/random.h"
#include "core/setup/log.h"
#include "core/setup/size.h"
#include "rofs/server/shelf.h"

/* It lasts as long as the store. */
struct entry {
	struct copy copy;
	atomic_uint faults; /* how often it has been found wanting; sessions read it unlocked */
	uint64_t fenced_until;
	UT_hash_handle hh;
};

struct store {
	struct path directory;
	int lock_file;
	pthread_mutex_t lock;
	struct entry *entries;
};

static struct entry *find(struct store *store, const char *id)
{
	struct entry *entry;

	HASH_FIND_STR(store->entries, id, entry);
	return entry;
}

static struct path bytes_path(const struct store *store, const char *id)
{
	return shelf_path(store->directory.text, id, "img");
}

static void set_whole(struct entry *entry, bool is_whole)
{
	entry->copy.is_whole = is_whole;
	entry->faults += !is_whole;
}

static int remember(void *context, const struct image *image, bool is_whole)
{
	struct store *store = context;
	struct entry *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	entry->copy.image = *image;
	set_whole(entry, is_whole);
	HASH_ADD_STR(store->entries, copy.image.id, entry);
	return 0;
}

int store_check(const char *directory, struct problem *problem)
{
	return shelf_open(directory, false, problem);
}

int store_open(const char *directory, struct store **store, struct problem *problem)
{
	int lock_file = shelf_open(directory, true, problem);

	if (lock_file < 0)
		return lock_file;
	*store = malloc(sizeof(**store));
	if (!*store)
		return problem_set(problem, -ENOMEM, "out of memory");
	**store = (struct store){path_format("%s", directory), lock_file, PTHREAD_MUTEX_INITIALIZER,
				 NULL};
	return shelf_load(directory, remember, *store, problem);
}

void store_close(struct store *store)
{
	struct entry *entry = store->entries;

	HASH_CLEAR(hh, store->entries);
	for (struct entry *next; entry; entry = next) {
		next = entry->hh.next;
		free(entry);
	}
	close(store->lock_file);
	free(store);
}

static int by_age(const struct image *a, const struct image *b)
{
	return (a->created > b->created) - (a->created < b->created) ?: strcmp(a->id, b->id);
}

static int copies_by_age(const void *a, const void *b)
{
	return by_age(&((const struct copy *)a)->image, &((const struct copy *)b)->image);
}

struct copy *store_list(struct store *store, size_t *count)
{
	LOCKED(&store->lock);
	struct copy *list = calloc(HASH_COUNT(store->entries) + 1, sizeof(*list));

	*count = 0;
	if (!list)
		return NULL;
	for (const struct entry *entry = store->entries; entry; entry = entry->hh.next)
		list[(*count)++] = entry->copy;
	qsort(list, *count, sizeof(*list), copies_by_age);
	return list;
}

bool store_get(struct store *store, const char *id, struct copy *copy)
{
	LOCKED(&store->lock);
	const struct entry *entry = find(store, id);

	if (entry)
		*copy = entry->copy;
	return entry;
}

static void new_id(char id[IMAGE_ID_SIZE])
{
	snprintf(id, IMAGE_ID_SIZE, "%016" PRIx64, random_id());
}

int draft_start(struct store *store, struct draft *draft, struct problem *problem)
{
	char id[IMAGE_ID_SIZE];

	new_id(id);
	draft->path = shelf_path(store->directory.text, id, "part");
	draft->file = open(draft->path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (draft->file < 0)
		return problem_set(problem, -errno, "cannot create %s: %m", draft->path.text);
	return 0;
}

void draft_end(struct draft *draft)
{
	if (draft->file >= 0 && draft->path.text[0])
		unlink(draft->path.text);
	close_at_exit(&draft->file);
}

static int draft_sync(const struct draft *draft, struct problem *problem)
{
	if (fchmod(draft->file, 0400) || fsync(draft->file))
		return problem_set(problem, -errno, "cannot write %s: %m", draft->path.text);
	return 0;
}

/* The bytes come before the record, so that no record promises bytes that a crash has lost. */
static int draft_keep(struct store *store, struct draft *draft, const struct image *image,
		      struct problem *problem)
{
	if (rename(draft->path.text, bytes_path(store, image->id).text))
		return problem_set(problem, -errno, "cannot rename %s: %m", draft->path.text);
	draft->path = bytes_path(store, image->id);

	int error = shelf_save(store->directory.text, image, false, problem);

	if (!error)
		draft->path.text[0] = '\0';
	return error;
}

static bool has_name(const struct entry *entry, const struct image *image)
{
	return !strcmp(entry->copy.image.label.name, image->label.name);
}

/* Another version with the same label. */
static struct entry *find_rival(struct store *store, const struct image *image)
{
	for (struct entry *entry = store->entries; entry; entry = entry->hh.next)
		if (entry->copy.image.state != IMAGE_REMOVED && has_name(entry, image) &&
		    !strcmp(entry->copy.image.label.version, image->label.version))
			return entry;
	return NULL;
}

static int may_add(struct store *store, const struct image *image, bool is_administrator,
		   struct problem *problem)
{
	bool is_taken = false, is_own = is_administrator;

	for (const struct entry *entry = store->entries; entry; entry = entry->hh.next) {
		if (entry->copy.image.state != IMAGE_REMOVED && has_name(entry, image)) {
			is_taken = true;
			is_own |= entry->copy.image.owner == image->owner;
		}
	}
	if (is_taken && !is_own)
		return problem_set(problem, -EACCES,
				   "the name %s is another user's; choose another",
				   image->label.name);
	if (find_rival(store, image))
		return problem_set(problem, -EEXIST,
				   "%s exists, and a version never changes; name a new version",
				   label_text(&image->label).text);
	return 0;
}

int store_may_add(struct store *store, const struct image *image, bool is_administrator,
		  struct problem *problem)
{
	LOCKED(&store->lock);
	return may_add(store, image, is_administrator, problem);
}

/* It is the newest whatever the clocks say, and a number is not given twice. */
static void christen(struct store *store, struct image *image)
{
	uint64_t highest = 0, number;

	image->created = (json_int_t)(clock_wall() / NS_PER_US);
	for (const struct entry *entry = store->entries; entry; entry = entry->hh.next) {
		if (!has_name(entry, image))
			continue;
		image->created = max(image->created, entry->copy.image.created + 1);
		if (!number_parse(entry->copy.image.label.version, 0, INT64_MAX, &number))
			highest = max(highest, number);
	}
	if (!*image->label.version)
		snprintf(image->label.version, sizeof(image->label.version), "%" PRIu64,
			 highest + 1);
	new_id(image->id);
	image->state = IMAGE_PENDING;
}

int store_add(struct store *store, struct image *image, bool is_administrator, struct draft *draft,
	      struct problem *problem)
{
	int error = draft_sync(draft, problem);

	LOCKED(&store->lock);
	christen(store, image);
	error = error ?: may_add(store, image, is_administrator, problem);
	error = error ?: draft_keep(store, draft, image, problem);
	if (!error && remember(store, image, true))
		return problem_set(problem, -ENOMEM, "out of memory");
	return error;
}

/* Sessions that have the bytes open go on with them. */
static int update(struct store *store, struct entry *entry, const struct image *news,
		  struct problem *problem)
{
	struct image image = entry->copy.image;
	bool is_reshared = news->revision > image.revision ||
			   (news->revision == image.revision && news->audience > image.audience);

	if (!is_reshared && news->state <= image.state)
		return 0;
	image.state = max(image.state, news->state);
	if (is_reshared) {
		image.audience = news->audience;
		image.revision = news->revision;
	}
	int error = shelf_save(store->directory.text, &image, !entry->copy.is_whole, problem);

	if (error)
		return error;
	entry->copy.image = image;
	if (image.state == IMAGE_REMOVED)
		unlink(bytes_path(store, image.id).text);
	return 0;
}

/*
 * Servers that could not see each other may each have taken a version of one label. Neither can
 * have been published, unless the other's server had lost its store. That one wins; else the older.
 */
static int settle_rivalry(struct store *store, struct image *newcomer, struct problem *problem)
{
	struct entry *entry = newcomer->state == IMAGE_REMOVED ? NULL : find_rival(store, newcomer);

	if (!entry)
		return 0;
	struct image rival = entry->copy.image;
	bool wins = newcomer->state != rival.state ? newcomer->state == IMAGE_PUBLISHED
						   : by_age(newcomer, &rival) < 0;
	struct image *loser = wins ? &rival : newcomer;

	if (loser->state == IMAGE_PUBLISHED)
		return 0;
	log_warning("%s was made twice at once; dropping %s", label_text(&rival.label).text,
		    loser->id);
	loser->state = IMAGE_REMOVED;
	return update(store, entry, &rival, problem);
}

int store_merge(struct store *store, const struct image *image, struct problem *problem)
{
	LOCKED(&store->lock);
	struct entry *entry = find(store, image->id);
	struct image newcomer = *image;

	if (entry)
		return update(store, entry, image, problem);
	int error = settle_rivalry(store, &newcomer, problem)
			    ?: shelf_save(store->directory.text, &newcomer, true, problem);

	if (!error && remember(store, &newcomer, false))
		return problem_set(problem, -ENOMEM, "out of memory");
	return error;
}

int store_fill(struct store *store, const char *id, struct draft *draft, struct problem *problem)
{
	int error = draft_sync(draft, problem);

	LOCKED(&store->lock);
	struct entry *entry = find(store, id);

	if (error || !entry || entry->copy.image.state == IMAGE_REMOVED)
		return error;
	error = draft_keep(store, draft, &entry->copy.image, problem);
	set_whole(entry, !error);
	return error;
}

void store_note_fetch(struct store *store, const char *id, uint64_t received, const char *trouble)
{
	LOCKED(&store->lock);
	struct entry *entry = find(store, id);

	if (entry)
		entry->copy.received = received;
	if (entry && trouble)
		snprintf(entry->copy.trouble, sizeof(entry->copy.trouble), "%.255s", trouble);
}

int store_read(struct store *store, const char *id)
{
	int file = open(bytes_path(store, id).text, O_RDONLY | O_CLOEXEC);

	return file < 0 ? -errno : file;
}

int store_judge(struct store *store, const char *id, int file, bool is_whole,
		struct problem *problem)
{
	LOCKED(&store->lock);
	struct entry *entry = find(store, id);
	struct stat status;

	if (!entry || entry->copy.is_whole == is_whole ||
	    (file >= 0 && !fstat(file, &status) && !status.st_nlink))
		return 0;
	set_whole(entry, is_whole);
	return shelf_save(store->directory.text, &entry->copy.image, !is_whole, problem);
}

int store_enter(struct store *store, const char *id, const atomic_uint **faults,
		unsigned *old_faults)
{
	LOCKED(&store->lock);
	struct entry *entry = find(store, id);

	if (!entry || entry->copy.image.state != IMAGE_PUBLISHED)
		return -ENOENT;
	if (!entry->copy.is_whole || clock_now() < entry->fenced_until)
		return -EAGAIN;
	int file = store_read(store, id);

	entry->copy.sessions += file >= 0;
	*faults = &entry->faults;
	*old_faults = entry->faults;
	return file;
}

void store_leave(struct store *store, const char *id)
{
	LOCKED(&store->lock);
	struct entry *entry = find(store, id);

	if (entry)
		entry->copy.sessions--;
}

unsigned store_fence(struct store *store, const char *id, uint64_t ns)
{
	LOCKED(&store->lock);
	struct entry *entry = find(store, id);

	if (!entry)
		return 0;
	entry->fenced_until = entry->copy.sessions ? 0 : clock_now() + ns;
	return entry->copy.sessions;
}
