/* What users ask about the versions that exist. */
#include <errno.h>
#include <string.h>

#include "core/setup/log.h"
#include "rofs/server/bytes.h"
#include "rofs/server/peers.h"

static bool may_read(const struct visit *visit, const struct image *image)
{
	if (visit->standing != STANDING_USER)
		return visit->standing == STANDING_PEER || image->audience == AUDIENCE_EVERYONE;
	return visit_is_administrator(visit) || image_is_for(image, &visit->who);
}

static bool may_change(const struct visit *visit, const struct image *image)
{
	return visit_is_administrator(visit) ||
	       (visit->standing == STANDING_USER && image->owner == visit->who.uid);
}

/* A pending version shows only to those who may remove it, and only if they ask. */
static bool is_visible(const struct visit *visit, const struct image *image, bool pending_too)
{
	return image->state == IMAGE_PUBLISHED ||
	       (image->state == IMAGE_PENDING && pending_too && may_change(visit, image));
}

int on_list(struct visit *visit)
{
	bool pending_too = json_get_flag(visit->request, "pending");
	size_t count;

	peers_await_news(visit->server);

	struct copy *copies = store_list(visit->server->store, &count);
	json_t *records = copies ? json_array() : NULL;

	for (size_t i = 0; copies && i < count; i++)
		if (is_visible(visit, &copies[i].image, pending_too) &&
		    may_read(visit, &copies[i].image))
			json_array_append_new(records, image_to_json(&copies[i].image));
	free(copies);
	return json_object_set_new(visit->reply, "records", records) ? -ENOMEM : 0;
}

static int explain_absence(struct visit *visit, const struct label *label, int error)
{
	struct label_text text = label_text(label);

	if (error == -EAGAIN)
		return problem_set(&visit->problem, error,
				   "%s is not yet on every server; see 'spillway status'",
				   text.text);
	if (error == -EACCES)
		return problem_set(&visit->problem, error, "%s is not shared with you; %s",
				   text.text,
				   visit->standing == STANDING_NONE
					   ? "rofsd cannot tell who you are on this node"
					   : "ask its owner to run 'rofs share'");
	return problem_set(&visit->problem, error, "there is no image %s; see 'rofs list'",
			   text.text);
}

/* The version that the request names, or else the newest that the caller may read. */
static int look_up(struct visit *visit, bool pending_too, struct image *found)
{
	struct label label;
	size_t count;
	int error =
		label_parse(json_get_text(visit->request, "label") ?: "", &label, &visit->problem);

	if (error)
		return error;
	peers_await_news(visit->server);

	struct copy *copies = store_list(visit->server->store, &count);

	for (error = -ENOENT; copies && error && count--;) {
		*found = copies[count].image;
		if (found->state == IMAGE_REMOVED || strcmp(found->label.name, label.name) != 0 ||
		    (*label.version && strcmp(found->label.version, label.version) != 0))
			continue;
		if (!may_read(visit, found))
			error = -EACCES;
		else
			error = is_visible(visit, found, pending_too) ? 0 : -EAGAIN;
	}
	free(copies);
	return error ? explain_absence(visit, &label, error) : 0;
}

static int look_up_own(struct visit *visit, struct image *found)
{
	int error = look_up(visit, true, found);

	if (!error && !may_change(visit, found))
		return problem_set(&visit->problem, -EPERM, "%s is user %lld's; ask them",
				   label_text(&found->label).text, found->owner);
	return error;
}

int on_find(struct visit *visit)
{
	struct access access;
	int error = look_up(visit, false, &access.image);

	if (error)
		return error;
	grant_access(visit->server, visit->standing == STANDING_NONE ? NULL : &visit->who, &access);
	return json_object_update_new(
		visit->reply, json_pack("{s:o, s:s, s:s}", "record", image_to_json(&access.image),
					"user", access.user, "secret", access.secret));
}

void warn_of_closed_files(struct visit *visit, const struct image *image)
{
	const struct closed_files *closed = image->audience == image->source_group
						    ? &image->closed_to_source_group
						    : &image->closed_to_others;

	if (image->audience != AUDIENCE_NOBODY && closed->count)
		visit_warn(visit,
			   "%s has %lld file%s that %s private, such as %s; all whom it is shared "
			   "with can read every byte of it",
			   label_text(&image->label).text, closed->count,
			   closed->count == 1 ? "" : "s", closed->count == 1 ? "was" : "were",
			   closed->example);
}

static int announce(struct visit *visit, const struct image *image)
{
	int error = store_merge(visit->server->store, image, &visit->problem);
	unsigned away = error ? 0 : peers_tell(visit->server, image->id);

	if (away)
		visit_warn(visit, "%u of the servers could not be told, and will catch up", away);
	return error ?: json_object_set_new(visit->reply, "record", image_to_json(image));
}

int on_share(struct visit *visit)
{
	json_int_t audience;
	struct image image = {0};

	if (json_unpack((json_t *)visit->request, "{s:I}", "audience", &audience) ||
	    !audience_is_valid(audience))
		return visit_malformed(visit);
	int error = look_up_own(visit, &image);

	if (error)
		return error;
	image.audience = audience;
	image.revision++;
	warn_of_closed_files(visit, &image);
	return announce(visit, &image);
}

int on_remove(struct visit *visit)
{
	struct image image = {0};
	int error = look_up_own(visit, &image);

	if (error)
		return error;
	unsigned sessions = peers_fence(visit->server, image.id, true);

	image.state = IMAGE_REMOVED;
	if (sessions)
		error = problem_set(&visit->problem, -EBUSY,
				    "%s is in use by %u session%s; unmount it everywhere first",
				    label_text(&image.label).text, sessions,
				    sessions > 1 ? "s" : "");
	error = error ?: announce(visit, &image);
	if (error)
		peers_fence(visit->server, image.id, false);
	else
		log_info("user %u removed %s", visit->who.uid, label_text(&image.label).text);
	return error;
}

int on_verify(struct visit *visit)
{
	struct server *server = visit->server;
	const char *id = json_get_text(visit->request, "id");
	char digest[IMAGE_DIGEST_SIZE];
	struct copy copy;

	peers_await_news(server);
	if (!id || !store_get(server->store, id, &copy) || !may_read(visit, &copy.image))
		return problem_set(&visit->problem, -ENOENT, "it has yet to catch up");
	AUTO_CLOSE int file = store_read(server->store, id);
	int error = file < 0 ? file : digest_file(visit, file, digest);
	bool is_whole = !error && !strcmp(digest, copy.image.digest);

	if (error == -ECANCELED || error == -ENOMEM || error == -EMFILE)
		return problem_set(&visit->problem, error, "it cannot check: %s", strerror(-error));
	error = store_judge(server->store, id, file, is_whole, &visit->problem);
	if (is_whole)
		return error;
	log_error("the copy of %s is damaged or missing", label_text(&copy.image.label).text);
	peers_wake(server);
	return problem_set(&visit->problem, -EBADMSG, "its copy is %s",
			   file < 0 ? "missing" : "damaged");
}
