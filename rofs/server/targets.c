/*
 * The store's published versions as iSCSI targets. Whoever logs in reads every byte, so an image
 * that is not for everyone needs CHAP. It has a user for its owner, "ID.owner", and for each group,
 * "ID.gGID", whose secrets come from the cluster key. A group's is good while it is the audience.
 */
#include <errno.h>
#include <fnmatch.h>
#include <sodium.h>
#include <string.h>

#include "core/setup/log.h"
#include "rofs/iscsi/target.h"
#include "rofs/server/server.h"

#define SEPARATORS ", \t"

struct gate {
	struct portal portal;
	struct server *server;
};

static struct server *server_of(struct portal *portal)
{
	return container_of(portal, struct gate, portal)->server;
}

/* 96 bits, in the 16 characters that every initiator takes and a URL can hold. */
static void derive_secret(const struct server *server, const char *user,
			  char secret[ISCSI_SECRET_SIZE])
{
	struct key derived;

	key_derive(&server->role->key, path_format("rofs chap %s", user).text, &derived);
	sodium_bin2base64(secret, ISCSI_SECRET_SIZE, derived.bytes, 12,
			  sodium_base64_VARIANT_URLSAFE_NO_PADDING);
}

struct chap_user {
	char name[sizeof(((struct access *)NULL)->user)];
};

static struct chap_user chap_user(const struct image *image, bool as_owner)
{
	struct chap_user user;

	if (as_owner)
		snprintf(user.name, sizeof(user.name), "%s.owner", image->id);
	else
		snprintf(user.name, sizeof(user.name), "%s.g%lld", image->id, image->audience);
	return user;
}

void grant_access(const struct server *server, const struct credential *who, struct access *access)
{
	const struct image *image = &access->image;
	bool as_owner = who && (who->uid == image->owner || !image_is_for(image, who));

	access->user[0] = access->secret[0] = '\0';
	if (!as_owner && image->audience == AUDIENCE_EVERYONE)
		return;
	memcpy(access->user, chap_user(image, as_owner).name, sizeof(access->user));
	derive_secret(server, access->user, access->secret);
}

static bool may_read(const struct visitor *visitor, const struct image *image)
{
	return image->audience == AUDIENCE_EVERYONE ||
	       !strcmp(visitor->user, chap_user(image, true).name) ||
	       (image->audience >= 0 && !strcmp(visitor->user, chap_user(image, false).name));
}

static bool find_target(struct server *server, const char *name, struct copy *copy)
{
	const char *colon = strrchr(name, ':');

	return colon && store_get(server->store, colon + 1, copy) &&
	       copy->image.state != IMAGE_REMOVED &&
	       !strcasecmp(name, image_target_name(&copy->image).text);
}

static bool matches_one(char *patterns, const char *name)
{
	for (char *rest = NULL, *pattern; (pattern = strtok_r(patterns, SEPARATORS, &rest));
	     patterns = NULL)
		if (!fnmatch(pattern, name, FNM_CASEFOLD))
			return true;
	return false;
}

static enum login_status admit(struct portal *portal, const struct visitor *visitor,
			       bool *needs_chap)
{
	struct policy policy = server_policy(server_of(portal));
	struct copy copy;

	if (policy.allow_initiators[0] && !matches_one(policy.allow_initiators, visitor->initiator))
		return LOGIN_FORBIDDEN;
	if (!visitor->target[0])
		return LOGIN_SUCCESS;
	if (!find_target(server_of(portal), visitor->target, &copy))
		return LOGIN_NOT_FOUND;
	*needs_chap = copy.image.audience != AUDIENCE_EVERYONE;
	return LOGIN_SUCCESS;
}

static bool secret_of(struct portal *portal, const char *user, char secret[ISCSI_SECRET_SIZE])
{
	derive_secret(server_of(portal), user, secret);
	return true;
}

static enum login_status open_unit(struct portal *portal, const struct visitor *visitor,
				   struct unit *unit)
{
	struct server *server = server_of(portal);
	struct copy copy;

	if (!find_target(server, visitor->target, &copy))
		return LOGIN_NOT_FOUND;
	if (!may_read(visitor, &copy.image))
		return LOGIN_FORBIDDEN;
	unit->file = store_enter(server->store, copy.image.id, &unit->faults, &unit->old_faults);
	if (unit->file < 0)
		return LOGIN_UNAVAILABLE;
	unit->disk.blocks = (uint64_t)copy.image.size / SCSI_BLOCK_SIZE;
	memcpy(unit->disk.serial, copy.image.id, IMAGE_ID_SIZE);
	server->sessions++;
	log_debug("%s has logged in to %s", visitor->initiator, visitor->target);
	return LOGIN_SUCCESS;
}

static void close_unit(struct portal *portal, struct unit *unit)
{
	close(unit->file);
	store_leave(server_of(portal)->store, unit->disk.serial);
	server_of(portal)->sessions--;
}

static void list(struct portal *portal, const struct visitor *visitor, struct keys *names)
{
	size_t count;
	struct copy *copies = store_list(server_of(portal)->store, &count);

	names->failed |= !copies;
	for (size_t i = 0; copies && i < count; i++)
		if (copies[i].image.state == IMAGE_PUBLISHED && may_read(visitor, &copies[i].image))
			keys_add(names, "TargetName=%s", image_target_name(&copies[i].image).text);
	free(copies);
}

static void count(struct portal *portal, uint64_t bytes)
{
	counter_add(&server_of(portal)->counters, COUNT_REQUESTS, 1);
	counter_add(&server_of(portal)->counters, COUNT_READ_BYTES, bytes);
}

void serve_initiator(struct server *server, int socket)
{
	struct gate gate = {{admit, secret_of, open_unit, close_unit, list, count}, server};
	int error = target_serve(&gate.portal, socket);

	if (error)
		log_debug("an initiator's connection ended: %s", strerror(-error));
}
