#include "rofs/server/peers.h"

#include <errno.h>
#include <string.h>

#include "core/setup/log.h"
#include "core/setup/output.h"
#include "core/setup/size.h"
#include "rofs/server/bytes.h"

#define PEER_PATIENCE (30 * NS_PER_SECOND)
#define FENCE_TIME (60 * NS_PER_SECOND)
#define NEWS_PATIENCE (5 * NS_PER_SECOND)
#define ROUND_PAUSE_LEAST (250 * NS_PER_MS)
#define ROUND_PAUSE_MOST (30 * NS_PER_SECOND)

/* Every server but this one, starting from the next, so that they share the work. */
#define for_each_peer(server, peer)                                                                \
	for (size_t count_ = server_group(server)->count, step_ = 1, peer;                         \
	     ((peer) = ((size_t)(server)->role->index + step_) % count_), step_ < count_; step_++)

static int call_peer(struct server *server, size_t peer, struct client *client, json_t *request,
		     json_t **reply, struct problem *problem)
{
	struct identity identity = {.kind = IDENTITY_PEER};
	struct key key;

	key_derive(&server->role->key, PEER_KEY_PURPOSE, &key);
	ticket_issue(&key, &server->self, time(NULL), &identity.ticket);

	int error = server->is_stopping ? problem_set(problem, -ECANCELED, "rofsd is stopping")
					: client_open(client, &server_group(server)->hosts[peer],
						      &identity, problem);

	client->channel.patience = PEER_PATIENCE;
	if (!error)
		return rofs_call(client, request, reply, problem);
	json_decref(request);
	return error;
}

static int ask_peer(struct server *server, size_t peer, json_t *request, json_t **reply,
		    struct problem *problem)
{
	AUTO_CLIENT struct client client = {0};

	return call_peer(server, peer, &client, request, reply, problem);
}

static int merge(struct server *server, const json_t *record, struct problem *problem)
{
	struct image image;

	if (!image_from_json(record, &image))
		return problem_set(problem, -EPROTO, "a server sent a record that makes no sense");
	return store_merge(server->store, &image, problem);
}

void peers_wake(struct server *server)
{
	LOCKED(&server->lock);
	server->has_work = true;
	pthread_cond_broadcast(&server->changed);
}

int on_records(struct visit *visit)
{
	size_t count;
	struct copy *copies = store_list(visit->server->store, &count);
	json_t *records = copies ? json_array() : NULL;

	for (size_t i = 0; copies && i < count; i++)
		json_array_append_new(records, image_to_json(&copies[i].image));
	free(copies);
	return json_object_set_new(visit->reply, "records", records) ? -ENOMEM : 0;
}

int on_offer(struct visit *visit)
{
	const json_t *record = json_object_get(visit->request, "record");
	int error = merge(visit->server, record, &visit->problem);
	struct copy copy;

	if (error || !store_get(visit->server->store, json_get_text(record, "id"), &copy))
		return error ?: -ENOENT;
	if (!copy.is_whole && copy.image.state != IMAGE_REMOVED && !copy.trouble[0])
		peers_wake(visit->server);
	return json_object_update_new(visit->reply,
				      json_pack("{s:o, s:b, s:I, s:o}", "record",
						image_to_json(&copy.image), "whole", copy.is_whole,
						"received", (json_int_t)copy.received, "trouble",
						json_text(copy.trouble)));
}

/* A first reply says that the bytes follow. The receiver checks them. */
int on_fetch(struct visit *visit)
{
	const char *id = json_get_text(visit->request, "id");
	struct copy copy;
	bool is_here = id && store_get(visit->server->store, id, &copy) && copy.is_whole;
	AUTO_CLOSE int file = is_here ? store_read(visit->server->store, id) : -ENOENT;
	char *buffer = file < 0 ? NULL : malloc(FRAME_BULK_MAX);

	if (!buffer)
		return problem_set(&visit->problem, -ENOENT, "no server has a whole copy");
	int error = message_send(&visit->channel, json_object());

	for (ssize_t length = 1; !error && length > 0;) {
		length = read(file, buffer, FRAME_BULK_MAX);
		error = channel_send_piece(&visit->channel, buffer, (size_t)max(length, 0));
	}
	free(buffer);
	return error;
}

int on_fence(struct visit *visit)
{
	const char *id = json_get_text(visit->request, "id");
	uint64_t time = json_get_flag(visit->request, "raised") ? FENCE_TIME : 0;

	if (!id)
		return visit_malformed(visit);
	return json_object_set_new(visit->reply, "sessions",
				   json_integer(store_fence(visit->server->store, id, time)));
}

unsigned peers_fence(struct server *server, const char *id, bool is_raised)
{
	unsigned sessions = store_fence(server->store, id, is_raised ? FENCE_TIME : 0);

	for_each_peer(server, peer) {
		json_auto_t *reply = NULL;

		ask_peer(server, peer,
			 json_pack("{s:s, s:s, s:b}", "op", "fence", "id", id, "raised", is_raised),
			 &reply, NULL);
		sessions += (unsigned)json_get_number(reply, "sessions");
	}
	return sessions;
}

/* How a version stands on all the servers. */
struct tally {
	unsigned whole, copying, failed;
	uint64_t received;
	struct problem trouble; /* of one that has failed */
};

static struct tally offer(struct server *server, const char *id)
{
	struct tally tally = {0};
	struct problem problem;
	struct copy copy = {0};

	store_get(server->store, id, &copy);
	tally.whole = copy.is_whole;
	for_each_peer(server, peer) {
		json_auto_t *reply = NULL;
		json_t *request = json_pack("{s:s, s:o}", "op", "offer", "record",
					    image_to_json(&copy.image));
		int error = ask_peer(server, peer, request, &reply, &problem)
				    ?: merge(server, json_object_get(reply, "record"), &problem);
		const char *trouble = error ? problem.text : json_get_text(reply, "trouble");

		if (!error && json_get_flag(reply, "whole")) {
			tally.whole++;
		} else if (error || (trouble && *trouble && copy.image.state == IMAGE_PENDING)) {
			tally.failed++;
			problem_set(&tally.trouble, 0, "rofsd-%zu has it (%.400s)", peer, trouble);
		} else {
			tally.copying++;
			tally.received += (uint64_t)json_get_number(reply, "received");
		}
	}
	return tally;
}

unsigned peers_tell(struct server *server, const char *id)
{
	return offer(server, id).failed;
}

static int publish(struct server *server, const char *id, struct problem *problem)
{
	struct copy copy;

	if (!store_get(server->store, id, &copy))
		return -ENOENT;
	copy.image.state = IMAGE_PUBLISHED;

	int error = store_merge(server->store, &copy.image, problem);

	peers_tell(server, id);
	return error;
}

int peers_spread(struct visit *visit, const char *id)
{
	struct server *server = visit->server;
	struct copy copy = {0};

	for (uint64_t pause = 5 * NS_PER_MS;; pause = min(2 * pause, 500 * NS_PER_MS)) {
		struct tally tally = offer(server, id);

		store_get(server->store, id, &copy);
		if (copy.image.state == IMAGE_REMOVED)
			return problem_set(
				&visit->problem, -EEXIST,
				"%s was removed, or made by another, meanwhile; try again",
				label_text(&copy.image.label).text);
		if (tally.whole == server_group(server)->count)
			return publish(server, id, &visit->problem);
		if (!tally.copying)
			return problem_set(&visit->problem, -EAGAIN,
					   "%s is stored, and will appear by itself once %.500s",
					   label_text(&copy.image.label).text,
					   tally.failed ? tally.trouble.text : "it is whole");
		if (visit_progress(visit, "copying: %u of %zu servers have it, %s more on the way",
				   tally.whole, server_group(server)->count,
				   size_label(tally.received).text))
			return -ECANCELED;
		clock_sleep(pause);
	}
}

/* A server whose copy arrives damaged is asked to check it, so that it stops giving it out. */
static int fetch_from(struct server *server, size_t peer, const struct image *image,
		      struct problem *problem)
{
	AUTO_CLIENT struct client client = {0};
	AUTO_DRAFT struct draft draft = {.file = -1};
	struct image received;
	int error = call_peer(server, peer, &client,
			      json_pack("{s:s, s:s}", "op", "fetch", "id", image->id), NULL, NULL);

	if (error)
		return error;
	error = draft_start(server->store, &draft, problem)
			?: receive_bytes(server, &client.channel, image->id, &draft, &received,
					 problem);
	if (error)
		return error;
	if (received.size == image->size && !strcmp(received.digest, image->digest))
		return store_fill(server->store, image->id, &draft, problem);
	ask_peer(server, peer, json_pack("{s:s, s:s}", "op", "verify", "id", image->id), NULL,
		 NULL);
	return problem_set(problem, -EBADMSG, "the copy from rofsd-%zu came damaged", peer);
}

static bool fetch(struct server *server, const struct copy *copy)
{
	struct label_text label = label_text(&copy->image.label);
	struct problem problem = {"no server that has a whole copy answers"};

	for_each_peer(server, peer) {
		if (!fetch_from(server, peer, &copy->image, &problem)) {
			store_note_fetch(server->store, copy->image.id, 0, "");
			log_info("fetched %s from rofsd-%zu", label.text, peer);
			return true;
		}
	}
	if (strncmp(problem.text, copy->trouble, sizeof(copy->trouble) - 1) != 0)
		log_warning("cannot fetch %s: %s; will try again", label.text, problem.text);
	store_note_fetch(server->store, copy->image.id, 0, problem.text);
	return false;
}

static bool gather_records(struct server *server)
{
	bool is_complete = true;

	for_each_peer(server, peer) {
		json_auto_t *reply = NULL;
		struct problem problem;
		int error =
			ask_peer(server, peer, json_pack("{s:s}", "op", "records"), &reply, NULL);
		const json_t *records = json_object_get(reply, "records");

		for (size_t i = 0; !error && i < json_array_size(records); i++)
			if (merge(server, json_array_get(records, i), &problem))
				log_error("%s", problem.text);
		is_complete &= !error;
	}
	LOCKED(&server->lock);
	server->is_informed = true;
	pthread_cond_broadcast(&server->changed);
	return is_complete;
}

void peers_await_news(struct server *server)
{
	uint64_t deadline = clock_now() + NEWS_PATIENCE;

	LOCKED(&server->lock);
	while (!server->is_informed && !server->is_stopping && server_wait(server, deadline))
		;
}

/* Returns whether nothing is left to do. */
static bool complete_versions(struct server *server)
{
	size_t count;
	struct copy *copies = store_list(server->store, &count);
	bool is_complete = copies;

	for (size_t i = 0; copies && i < count && !server->is_stopping; i++) {
		const struct image *image = &copies[i].image;

		if (image->state == IMAGE_REMOVED)
			continue;
		if (!copies[i].is_whole && !fetch(server, &copies[i]))
			is_complete = false;
		else if (image->state == IMAGE_PENDING)
			is_complete &=
				offer(server, image->id).whole == server_group(server)->count &&
				!publish(server, image->id, NULL);
	}
	free(copies);
	return is_complete;
}

/* Returns whether it was woken. */
static bool rest(struct server *server, uint64_t deadline)
{
	LOCKED(&server->lock);
	while (!server->has_work && !server->is_stopping && server_wait(server, deadline))
		;
	bool is_woken = server->has_work;

	server->has_work = false;
	return is_woken;
}

/* Being woken calls for no gathering, so a server that is away does not hold up each fetch. */
void peers_keep_up(struct server *server, void *context UNUSED)
{
	uint64_t pause = ROUND_PAUSE_LEAST, next_round = 0;

	while (!server->is_stopping) {
		if (clock_now() >= next_round) {
			bool is_complete = gather_records(server);

			is_complete &= complete_versions(server);
			next_round = clock_now() + (is_complete ? ROUND_PAUSE_MOST : pause);
			pause = is_complete ? ROUND_PAUSE_LEAST : min(2 * pause, ROUND_PAUSE_MOST);
		}
		if (rest(server, next_round) && !complete_versions(server))
			next_round = min(next_round, clock_now() + pause);
	}
}
