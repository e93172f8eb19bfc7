#include "rofs/server/tree.h"

#include <ctype.h>
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "core/setup/text.h"

#define PRIORITY_MOST 32767

/* Who a directory on the way to a file keeps out. */
enum {
	KEEPS_OUT_OTHERS = 1,
	KEEPS_OUT_GROUP = 2
};

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* The walk starts at "/proc/self/fd/N/.". */
static const char *relative_path(const FTSENT *entry)
{
	return entry->fts_level ? strstr(entry->fts_path, "/./") + strlen("/./") : ".";
}

static void note(struct closed_files *files, const char *path)
{
	if (!files->count++)
		text_escape(files->example, sizeof(files->example), path);
}

/* With an ACL, the group's bits are only a mask, so they are not believed. */
static void note_rights(struct tree *tree, FTSENT *entry, struct image *image)
{
	const struct stat *status = entry->fts_statp;
	const char *path = relative_path(entry);
	bool has_acl = lgetxattr(entry->fts_accpath, "system.posix_acl_access", NULL, 0) > 0;
	mode_t right = S_ISDIR(status->st_mode) ? S_IXOTH : S_IROTH;

	if (!entry->fts_level)
		image->source_group = status->st_gid;
	bool by_group = status->st_gid == image->source_group && !has_acl;

	entry->fts_number = entry->fts_parent->fts_number;
	if (!(status->st_mode & right))
		entry->fts_number |= KEEPS_OUT_OTHERS;
	if (!(status->st_mode & (by_group ? right << 3 : right)))
		entry->fts_number |= KEEPS_OUT_GROUP;
	if (has_acl)
		note(&tree->with_acl, path);
	if (S_ISREG(status->st_mode) && entry->fts_number & KEEPS_OUT_OTHERS)
		note(&image->closed_to_others, path);
	if (S_ISREG(status->st_mode) && entry->fts_number & KEEPS_OUT_GROUP)
		note(&image->closed_to_source_group, path);
}

static void write_priority(FILE *out, const char *path, int64_t priority)
{
	if (strchr(path, '\n'))
		return;
	fputs("./", out);
	for (; *path; path++) {
		if (*path == '\\' || isspace((unsigned char)*path))
			fputc('\\', out);
		fputc(*path, out);
	}
	fprintf(out, " %" PRId64 "\n", priority);
}

/*
 * mksquashfs writes the files of one priority backwards, which would defeat reading ahead. So the
 * files that the order leaves out get falling priorities too, 16 to a step, from 0 down. Those of
 * the order come last in the list, where they prevail over another name of the same file.
 */
static void rank(struct tree *tree, const char *path)
{
	struct order *place = order_find(tree->order, path);

	tree->ordered += !!place;
	if (place)
		place->is_found = true;
	else
		write_priority(tree->priorities, path,
			       -(int64_t)min(tree->entries / 16, (uint64_t)PRIORITY_MOST));
}

static int visit_entry(struct visit *visit, struct tree *tree, FTSENT *entry, struct image *image)
{
	if (entry->fts_info == FTS_DP)
		return 0;
	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
		return problem_set(&visit->problem, -entry->fts_errno,
				   "cannot read %s%s%s: %s; an image holds only what you can read",
				   tree->top, entry->fts_level ? "/" : "",
				   entry->fts_level ? relative_path(entry) : "",
				   strerror(entry->fts_errno));
	if (entry->fts_info == FTS_D || entry->fts_info == FTS_F)
		note_rights(tree, entry, image);
	if (entry->fts_info == FTS_F && tree->order)
		rank(tree, relative_path(entry));
	return visit_progress(visit, "listing: %" PRIu64 " files", ++tree->entries);
}

int tree_survey(struct visit *visit, struct tree *tree, struct image *image)
{
	struct path start = path_format("/proc/self/fd/%d/.", tree->directory);
	FTS *walk = fts_open((char *[]){start.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
	int error = walk ? 0 : -ENOMEM;

	for (FTSENT *entry; !error && (entry = fts_read(walk));)
		error = visit_entry(visit, tree, entry, image);
	if (walk)
		fts_close(walk);
	for (const struct order *place = tree->order; place; place = place->hh.next)
		if (place->is_found)
			write_priority(tree->priorities, place->path,
				       max(PRIORITY_MOST - (int64_t)place->place, 1));
	return error;
}
