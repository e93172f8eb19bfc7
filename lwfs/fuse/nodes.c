#include "lwfs/fuse/nodes.h"

#include <errno.h>
#include <utlist.h>

#include "lwfs/fuse/board.h"

#define CACHE_SECONDS 1.0
#define NAMES_MAX 4

/* A listed name counts as cached for this long, which allows for a slow reply. */
#define LISTED_TIME (5 * NS_PER_SECOND)
#define KEPT_ATTR_TIME (10 * NS_PER_MS)

struct name {
	struct node *directory;
	struct name *next;
	char text[];
};

struct nodes {
	pthread_mutex_t mutex;
	struct node *root;
	struct node *by_id;
};

static struct node *add_node(struct nodes *nodes, struct file_id id, uint32_t type)
{
	struct node *node = calloc(1, sizeof(*node));

	if (!node)
		return NULL;
	node->id = id;
	node->type = type;
	pthread_mutex_init(&node->mutex, NULL);
	HASH_ADD(hh, nodes->by_id, id, sizeof(node->id), node);
	return node;
}

int nodes_create(struct mount *mount)
{
	struct nodes *nodes = mount->nodes = calloc(1, sizeof(*nodes));

	if (!nodes)
		return -ENOMEM;
	pthread_mutex_init(&nodes->mutex, NULL);
	nodes->root = add_node(nodes, mount->settings.root, S_IFDIR);
	if (!nodes->root)
		return -ENOMEM;
	nodes->root->references = UINT64_MAX / 2;
	return 0;
}

struct node *node_of(const struct mount *mount, fuse_ino_t number)
{
	return number == FUSE_ROOT_ID ? mount->nodes->root : (struct node *)(uintptr_t)number;
}

fuse_ino_t node_number(const struct mount *mount, const struct node *node)
{
	return node == mount->nodes->root ? FUSE_ROOT_ID : (uintptr_t)node;
}

/* From here on, static functions run with the mutex held. */

static struct node *find(struct nodes *nodes, struct file_id id)
{
	struct node *node;

	HASH_FIND(hh, nodes->by_id, &id, sizeof(id), node);
	return node;
}

static void set_watched(struct mount *mount, struct node *node, bool watched)
{
	if (node->watched == watched)
		return;
	board_watch(mount, node->id.ino, watched);
	node->watched = watched;
	node->changed = board_next_tick(mount);
}

static void remove_node(struct mount *mount, struct node *node)
{
	set_watched(mount, node, false);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the root keeps the table in being */
	HASH_DEL(mount->nodes->by_id, node);
	free(node);
}

/* Frees a list of names, and the directories that only they kept. */
static void drop_names(struct mount *mount, struct name *names)
{
	while (names) {
		struct node *directory = names->directory;
		struct name *rest = names->next;

		free(names);
		names = rest;
		if (!directory || --directory->references)
			continue;
		LL_CONCAT(names, directory->names);
		remove_node(mount, directory);
	}
}

static struct name *unlist_name(struct node *node, const struct node *directory, const char *text)
{
	for (struct name **link = &node->names, *name; (name = *link); link = &name->next) {
		if (name->directory == directory && strcmp(name->text, text) == 0) {
			*link = name->next;
			name->next = NULL;
			return name;
		}
	}
	return NULL;
}

/* Renames on other nodes can make a directory appear below itself. */
static bool is_ancestor(const struct node *node, const struct node *directory)
{
	while (directory != node && directory->names)
		directory = directory->names->directory;
	return directory == node;
}

/* Without the name a file is still served, for as long as its server remembers it. */
static void add_name(struct mount *mount, struct node *node, struct node *directory,
		     const char *text)
{
	if (node == mount->nodes->root || (node->type == S_IFDIR && is_ancestor(node, directory)))
		return;

	struct name *name = unlist_name(node, directory, text);

	if (!name) {
		name = malloc(sizeof(*name) + strlen(text) + 1);
		if (!name)
			return;
		name->directory = directory;
		directory->references++;
		stpcpy(name->text, text);
	}
	LL_PREPEND(node->names, name);
	for (int room = node->type == S_IFDIR ? 0 : NAMES_MAX - 1; room && name->next; room--)
		name = name->next;

	struct name *surplus = name->next;

	name->next = NULL;
	drop_names(mount, surplus);
}

/* Returns NULL, or a node with one more reference. */
static struct node *nodes_find(struct mount *mount, struct file_id id)
{
	LOCKED(&mount->nodes->mutex);
	struct node *node = find(mount->nodes, id);

	if (node)
		node->references++;
	return node;
}

struct node *nodes_enter(struct mount *mount, struct node *directory, const char *name,
			 const struct attr *attr)
{
	struct nodes *nodes = mount->nodes;
	uint32_t type = attr->mode & S_IFMT;

	LOCKED(&nodes->mutex);
	struct node *node = find(nodes, attr->id);

	/* With neither handles nor birth times, a server can give a new file an old one's id. */
	if (node && node->type != type) {
		HASH_DEL(nodes->by_id, node);
		node->id.stamp = 2 * board_next_tick(mount); /* real stamps are odd */
		HASH_ADD(hh, nodes->by_id, id, sizeof(node->id), node);
		node = NULL;
	}
	node = node ?: add_node(nodes, attr->id, type);
	if (!node)
		return NULL;
	node->references++;
	add_name(mount, node, directory, name);
	return node;
}

void node_get(struct mount *mount, struct node *node)
{
	LOCKED(&mount->nodes->mutex);
	node->references++;
}

void node_put(struct mount *mount, struct node *node, uint64_t count)
{
	LOCKED(&mount->nodes->mutex);
	node->references -= count;
	if (node->references)
		return;
	drop_names(mount, node->names);
	remove_node(mount, node);
}

struct node **nodes_list_open(struct mount *mount)
{
	LOCKED(&mount->nodes->mutex);
	struct node **list = calloc(HASH_COUNT(mount->nodes->by_id) + 1, sizeof(void *));
	size_t count = 0;

	for (struct node *node = mount->nodes->by_id; list && node; node = node->hh.next) {
		if (node->open_count) {
			node->references++;
			list[count++] = node;
		}
	}
	return list;
}

void nodes_rename(struct mount *mount, struct file_id id, struct node *directory, const char *name,
		  struct node *new_directory, const char *new_name)
{
	LOCKED(&mount->nodes->mutex);
	struct node *node = find(mount->nodes, id);

	if (!node)
		return;
	node->fresh_until = 0;
	drop_names(mount, unlist_name(node, directory, name));
	if (!new_directory)
		return;
	add_name(mount, node, new_directory, new_name);
	if (node->type != S_IFDIR)
		new_directory->listed_until = max(new_directory->listed_until, node->listed_until);
}

struct file_ref node_ref(struct mount *mount, const struct node *node, char path[PATH_MAX])
{
	char *end = path + PATH_MAX - 1;
	char *start = end;

	LOCKED(&mount->nodes->mutex);
	struct file_ref ref = {.id = node->id};

	for (*end = '\0'; node != mount->nodes->root; node = node->names->directory) {
		if (!node->names)
			return ref;

		size_t length = strlen(node->names->text);

		if (length >= (size_t)(start - path))
			return ref;
		if (start != end)
			*--start = '/';
		start = memcpy(start - length, node->names->text, length);
	}
	ref.path = start;
	return ref;
}

struct node *node_unchecked_name(struct mount *mount, struct node *node, char name[PATH_MAX])
{
	LOCKED(&mount->nodes->mutex);
	if (mount->settings.strict || !node->names ||
	    (node->type != S_IFDIR && node->listed_until < clock_now()))
		return NULL;
	stpcpy(name, node->names->text);
	node->names->directory->references++;
	return node->names->directory;
}

static bool may_cache(const struct mount *mount, const struct node *node, uint64_t tick)
{
	return !mount->settings.strict && !node->bypassing_writers && node->changed <= tick;
}

double node_offer_attr(struct mount *mount, struct node *node, const struct attr *attr,
		       uint64_t tick)
{
	LOCKED(&mount->nodes->mutex);
	node->attr = *attr;
	node->fresh_until = 0;
	if (node->type == S_IFDIR && !mount->settings.strict)
		set_watched(mount, node, true);
	return may_cache(mount, node, tick) ? CACHE_SECONDS : 0;
}

double node_offer_name(const struct mount *mount, const struct node *node)
{
	return node->type == S_IFDIR && !mount->settings.strict ? CACHE_SECONDS : 0;
}

/* An open can check only one name, so a file that has several is always looked up. */
double node_offer_listed(struct mount *mount, struct node *directory, struct node *node,
			 uint64_t tick)
{
	if (node->type == S_IFDIR)
		return node_offer_name(mount, node);

	LOCKED(&mount->nodes->mutex);
	if (node->type != S_IFREG || node->attr.nlink != 1 || !may_cache(mount, directory, tick))
		return 0;
	directory->listed_until = node->listed_until = clock_now() + LISTED_TIME;
	return CACHE_SECONDS;
}

void node_keep_attr(struct mount *mount, struct node *node, const struct attr *attr, uint64_t tick)
{
	LOCKED(&mount->nodes->mutex);
	node->fresh_until = 0;
	if (!attr || !attr->mode || !node->watched || !may_cache(mount, node, tick))
		return;
	node->attr = *attr;
	node->fresh_until = clock_now() + KEPT_ATTR_TIME;
}

bool node_take_kept_attr(struct mount *mount, struct node *node, struct attr *attr)
{
	LOCKED(&mount->nodes->mutex);
	if (!node->fresh_until || node->fresh_until < clock_now())
		return false;
	*attr = node->attr;
	return true;
}

void node_expire_attr(struct mount *mount, struct node *node)
{
	{
		LOCKED(&mount->nodes->mutex);
		node->changed = board_next_tick(mount);
		node->fresh_until = 0;
		if (!node->open_count && node->listed_until < clock_now())
			set_watched(mount, node, false);
	}
	fuse_lowlevel_notify_inval_inode(mount->session, node_number(mount, node), -1, 0);
}

void node_compare_attr(struct mount *mount, struct node *node, const struct attr *attr)
{
	{
		LOCKED(&mount->nodes->mutex);
		if (node->attr.size == attr->size && time_equal(node->attr.ctime, attr->ctime))
			return;
	}
	node_expire_attr(mount, node);
}

void node_count_open(struct mount *mount, struct node *node, bool opened)
{
	LOCKED(&mount->nodes->mutex);
	node->open_count += opened ? 1 : UINT_MAX;
	if (opened && !node->watched) {
		uint64_t changed = node->changed;

		/* A file's attributes were cached unwatched, and being opened spoils nothing. */
		set_watched(mount, node, true);
		if (node->type != S_IFDIR)
			node->changed = changed;
	} else if (!node->open_count && node->type != S_IFDIR) {
		set_watched(mount, node, false);
	}
}

void node_count_bypassing_writer(struct mount *mount, struct node *node, bool started)
{
	{
		LOCKED(&mount->nodes->mutex);
		node->bypassing_writers += started ? 1 : UINT_MAX;
		node->changed = board_next_tick(mount);
	}
	if (started)
		node_expire_attr(mount, node);
}

/* Returns whether the kernel may have that name from a listing, or for an open. */
static bool forget_removed_name(struct mount *mount, struct node *node, struct node *directory,
				const char *name)
{
	LOCKED(&mount->nodes->mutex);
	struct name *gone = unlist_name(node, directory, name);
	bool listed = gone && node->type == S_IFREG &&
		      (node->open_count || node->listed_until >= clock_now());

	drop_names(mount, gone);
	return listed;
}

void nodes_hear_notice(struct mount *mount, struct file_id directory_id, const char *name,
		       struct file_id removed)
{
	struct node *directory = nodes_find(mount, directory_id);

	/* This comes first, so that a listing under way caches no further name. */
	if (directory)
		node_expire_attr(mount, directory);

	struct node *node = nodes_find(mount, removed);

	if (node) {
		node_expire_attr(mount, node);
		if (directory && forget_removed_name(mount, node, directory, name))
			fuse_lowlevel_notify_inval_entry(
				mount->session, node_number(mount, directory), name, strlen(name));
		node_put(mount, node, 1);
	}
	if (directory)
		node_put(mount, directory, 1);
}
