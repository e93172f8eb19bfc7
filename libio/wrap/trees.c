/* nftw and ftw, for a tree that starts on a volume. In libc they call no wrapper. */
#include <dirent.h>
#include <ftw.h>
#include <uthash.h>

#include "libio/wrap/routes.h"

struct seen {
	uint64_t key[2]; /* device and inode */
	UT_hash_handle hh;
};

struct tree {
	int (*visit)(const char *path, const struct stat *status, int kind, struct FTW *where);
	int (*visit_plainly)(const char *path, const struct stat *status, int kind);
	int flags;
	int start; /* the caller's working directory */
	dev_t device;
	struct seen *seen; /* the directories, if links are followed */
	char path[PATH_MAX];
};

/* What stops the walk, with errno set. */
#define FAILED (-1)

/* Gives 1 the first time, then 0. */
static int note_directory(struct tree *tree, const struct stat *status)
{
	uint64_t key[] = {status->st_dev, status->st_ino};
	struct seen *seen;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the key is set */
	HASH_FIND(hh, tree->seen, key, sizeof(key), seen);
	if (seen)
		return 0;
	seen = malloc(sizeof(*seen));
	if (!seen)
		return FAILED;
	memcpy(seen->key, key, sizeof(key));
	HASH_ADD(hh, tree->seen, key, sizeof(key), seen);
	return 1;
}

static void forget_directories(struct tree *tree)
{
	struct seen *first = tree->seen;

	HASH_CLEAR(hh, tree->seen);
	for (struct seen *seen = first, *next; seen; seen = next) {
		next = seen->hh.next;
		free(seen);
	}
}

/* Goes to the directory that the first `length` bytes of the path name. */
static int enter(struct tree *tree, int length)
{
	char kept = tree->path[length];

	tree->path[length] = '\0';

	int result = fchdir(tree->start) < 0 || (length && chdir(tree->path) < 0) ? FAILED : 0;

	tree->path[length] = kept;
	return result;
}

static int report(struct tree *tree, const struct stat *status, int kind, struct FTW where)
{
	int length = kind == FTW_DP ? (int)strlen(tree->path) : where.base;

	if ((tree->flags & FTW_CHDIR) && enter(tree, length))
		return FAILED;
	if (tree->visit)
		return tree->visit(tree->path, status, kind, &where);
	return tree->visit_plainly(tree->path, status, kind == FTW_SLN ? FTW_NS : kind);
}

static bool asks(const struct tree *tree, int result, int action)
{
	return (tree->flags & FTW_ACTIONRETVAL) && result == action;
}

static int is_not_dots(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int walk(struct tree *tree, struct FTW where);

static int walk_entries(struct tree *tree, struct dirent **entries, int count, int level)
{
	size_t length = strlen(tree->path);
	size_t base = length + (tree->path[length - 1] != '/');
	int result = 0;

	for (int i = 0; i < count && !result; i++) {
		if (base + strlen(entries[i]->d_name) >= PATH_MAX) {
			result = (int)posix_result(-ENAMETOOLONG);
			break;
		}
		tree->path[base - 1] = '/';
		stpcpy(tree->path + base, entries[i]->d_name);
		result = walk(tree, (struct FTW){(int)base, level});
	}
	tree->path[length] = '\0';
	return asks(tree, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}

/* A directory is read whole, so the walk needs one descriptor however deep it goes. */
static int walk_directory(struct tree *tree, const struct stat *status, struct FTW where)
{
	struct dirent **entries;
	int count = scandirat(tree->start, tree->path, &entries, is_not_dots, NULL);

	if (count < 0)
		return errno == EACCES ? report(tree, status, FTW_DNR, where) : FAILED;

	int result = tree->flags & FTW_DEPTH ? 0 : report(tree, status, FTW_D, where);

	result = result ?: walk_entries(tree, entries, count, where.level + 1);
	while (count)
		free(entries[--count]);
	free(entries);
	return !result && (tree->flags & FTW_DEPTH) ? report(tree, status, FTW_DP, where) : result;
}

static int classify(struct tree *tree, struct stat *status, int level)
{
	int flags = tree->flags & FTW_PHYS ? AT_SYMLINK_NOFOLLOW : 0;

	if (fstatat(tree->start, tree->path, status, flags) == 0)
		return S_ISDIR(status->st_mode) ? FTW_D : S_ISLNK(status->st_mode) ? FTW_SL : FTW_F;
	if (errno != EACCES && errno != ENOENT)
		return FAILED;
	if (!flags && fstatat(tree->start, tree->path, status, AT_SYMLINK_NOFOLLOW) == 0)
		return FTW_SLN;
	return level ? FTW_NS : FAILED;
}

static int walk(struct tree *tree, struct FTW where)
{
	struct stat status = {0};
	int kind = classify(tree, &status, where.level);
	int is_new = kind == FTW_D && !(tree->flags & FTW_PHYS) ? note_directory(tree, &status) : 1;

	if (kind == FAILED || is_new == FAILED)
		return FAILED;
	if (!where.level)
		tree->device = status.st_dev;
	if (!is_new ||
	    ((tree->flags & FTW_MOUNT) && kind != FTW_NS && status.st_dev != tree->device))
		return 0;

	int result = kind == FTW_D ? walk_directory(tree, &status, where)
				   : report(tree, &status, kind, where);

	return asks(tree, result, FTW_SKIP_SUBTREE) ? 0 : result;
}

static bool starts_on_volume(const char *path)
{
	ROUTE(route, AT_FDCWD, path);
	struct stat status;

	return has_volumes && (unmounted_stat(&route, 0, &status) != TO_KERNEL || route.detour);
}

static int walk_tree(const char *path, struct tree *tree)
{
	char *end = stpcpy(tree->path, path);

	while (end > tree->path + 1 && end[-1] == '/')
		*--end = '\0';
	while (end > tree->path && end[-1] != '/')
		end--;
	tree->start = tree->flags & FTW_CHDIR ? open(".", O_PATH | O_CLOEXEC) : AT_FDCWD;
	if (tree->start == -1)
		return FAILED;

	int result = walk(tree, (struct FTW){(int)(end - tree->path), 0});
	int saved_errno = errno;

	forget_directories(tree);
	if (tree->start != AT_FDCWD) {
		result = fchdir(tree->start) < 0 ? FAILED : result;
		close(tree->start);
	}
	errno = saved_errno;
	return asks(tree, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}

#define WALKERS(suffix)                                                                            \
	WRAPPER(int, nftw##suffix, const char *path, __nftw##suffix##_func_t visit, int most,      \
		int flags)                                                                         \
	{                                                                                          \
		if (!starts_on_volume(path))                                                       \
			return NEXT(nftw##suffix)(path, visit, most, flags);                       \
		return walk_tree(path, &(struct tree){.visit = (void *)visit, .flags = flags});    \
	}                                                                                          \
	WRAPPER(int, ftw##suffix, const char *path, __ftw##suffix##_func_t visit, int most)        \
	{                                                                                          \
		if (!starts_on_volume(path))                                                       \
			return NEXT(ftw##suffix)(path, visit, most);                               \
		return walk_tree(path, &(struct tree){.visit_plainly = (void *)visit});            \
	}

WALKERS()
WALKERS(64)
