#include "hadash/search.h"

#include "hadash/format.h"

static int take_report(void *context, uint32_t kind, struct wire body)
{
	struct search *search = context;
	struct sighting file;
	struct sum sum;

	if (kind == REPORT_TROUBLE) {
		search->status = trouble_print("", body);
	} else if (kind == REPORT_SUM && search->take_sum) {
		code_sum((struct codec){&body, true}, &sum);
		search->take_sum(search, &sum);
	} else if (kind == REPORT_FILE) {
		code_sighting((struct codec){&body, true}, &file);
		if (!body.failed)
			search->take(search, &file);
	}
	return body.failed ? -EPROTO : ferror_unlocked(stdout) ? -ECANCELED : 0;
}

bool search_again(struct search *search)
{
	struct term everything = {.kind = TERM_ACTION, .span = 1};
	AUTO_FREE void *room = must_have(malloc(QUERY_SIZE_MAX));
	struct wire given = wire_over(room, QUERY_SIZE_MAX);
	struct query query = search->query;

	if (inner_mounts_check(search->operand.typed, &search->operand.location,
			       search->operand.place.name,
			       query.greatest_depth > 1 ? REACH_TREE : REACH_FILE)) {
		search->status = EXIT_FAILURE;
		return false;
	}
	query.top = search->operand.attr.id;
	query.path = search->operand.typed;
	if (!query.filter.count)
		query.filter = (struct filter){1, &everything};
	code_query((struct codec){&given, false}, &query);

	int error = given.failed ? -E2BIG
				 : order_stream(&search->site.fs->bridge, ORDER_QUERY,
						written(&given), take_report, search);

	if (error == -EIO)
		log_error("%s: the answer is incomplete, since a server is down; see 'hadash df'",
			  query.path);
	else if (error && error != -ECANCELED)
		complain(query.path, error);
	search->status |= error != 0;
	return !error;
}

bool search_run(struct search *search, const char *typed)
{
	if (site_look_up(&search->site, typed, search->follows, &search->operand) == 0)
		return search_again(search);
	search->status = EXIT_FAILURE;
	return false;
}

int search_close(struct search *search)
{
	if (search->site.options->json)
		json_list_end(&search->list);
	return site_close(&search->site, search->status);
}

const char *search_link_target(struct search *search, const struct sighting *link)
{
	ssize_t length =
		place_read_link(&search->operand.place, &link->summary.attr, search->target);

	if (length < 0)
		search->status = complain(link->path, (int)length);
	return length < 0 ? "" : search->target;
}

static void set_time(json_t *object, const char *key, struct timespec time)
{
	char ns_key[16];

	snprintf(ns_key, sizeof(ns_key), "%s_ns", key);
	json_object_set_new(object, key, json_integer(time.tv_sec));
	json_object_set_new(object, ns_key, json_integer(time.tv_nsec));
}

json_t *search_describe(struct search *search, const struct sighting *file)
{
	const struct summary *summary = &file->summary;
	const struct attr *attr = &summary->attr;
	json_t *object = json_object(), *servers = json_array();
	char inode[24]; /* as text, since it has more digits than many readers keep */

	snprintf(inode, sizeof(inode), "%ju", (uintmax_t)attr->id.ino);
	for (uint32_t i = 0; i < summary->stripe_count; i++)
		json_array_append_new(servers, json_sprintf("hadafsd-%u", summary->stripes[i]));
	json_set_name(object, "path", file->path);
	json_object_update_new(
		object, json_pack("{s:s#, s:I, s:I, s:i, s:i, s:I, s:I, s:s, s:o, s:o, s:b}",
				  "type", &TYPE_LETTERS[attr->mode >> 12 & 15], 1, "size",
				  (json_int_t)attr->size, "blocks", (json_int_t)attr->blocks,
				  "mode", attr->mode & ALLPERMS, "links", attr->nlink, "uid",
				  (json_int_t)attr->uid, "gid", (json_int_t)attr->gid, "inode",
				  inode, "home", json_sprintf("hadafsd-%u", file->home), "servers",
				  servers, "lost", summary->flags & FILE_LOST));
	set_time(object, "atime", attr->atime);
	set_time(object, "mtime", attr->mtime);
	set_time(object, "ctime", attr->ctime);
	if (S_ISREG(attr->mode) || S_ISDIR(attr->mode))
		json_set_name(object, "layout", layout_label(summary->stripe_size).text);
	if (S_ISLNK(attr->mode))
		json_set_name(object, "target", search_link_target(search, file));
	return object;
}
