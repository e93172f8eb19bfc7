#include "hadafs/server/mesh/group.h"

#include <errno.h>

#include "core/setup/log.h"
#include "hadafs/server/store/pieces.h"

#define FIRST_PAUSE (50 * NS_PER_US)
#define LONGEST_PAUSE (50 * NS_PER_MS)
#define HURRY_LIMIT NS_PER_SECOND
#define AWAY_TIME (250 * NS_PER_MS)
#define SILENT_TIME (5 * NS_PER_SECOND)
#define KNOCK_PERIOD (2 * NS_PER_SECOND)

struct unclosed {
	uint64_t token;
	struct unclosed *next;
};

static int issue_ticket(struct client *client, struct ticket *ticket, UNUSED struct waiter *waiter)
{
	struct credential self = {.uid = geteuid(), .gid = getegid()};

	ticket_issue(&container_of(client, struct member, client)->group->key, &self, time(NULL),
		     ticket);
	return 0;
}

static void log_change(struct client *client, int error)
{
	struct member *member = container_of(client, struct member, client);
	long number = member - member->group->members;
	const struct channel *first = client->channels[0];

	if (!error && first &&
	    atomic_exchange(&member->incarnation, first->incarnation) != first->incarnation)
		member->sessions++;
	if (atomic_exchange(&member->last_outcome, error) == error)
		return;
	if (error == -ENOENT || error == -EKEYREJECTED)
		log_error("hadafsd-%ld has another %s; give all servers the same", number,
			  error == -ENOENT ? "list of servers" : "cluster key");
	else if (error)
		log_warning("hadafsd-%ld is away: %s", number, strerror(-error));
	else
		log_info("hadafsd-%ld answers again", number);
}

static void add_servers(struct group *group, unsigned count)
{
	for (unsigned i = group->count; i < count; i++) {
		struct member *member = &group->members[i];

		*member = (struct member){
			.group = group,
			.settings = {.address = group->settings->mesh[i],
				     .export = member->export,
				     .get_ticket = issue_ticket,
				     .on_connect = log_change},
		};
		snprintf(member->export, sizeof(member->export), "server %u",
			 i % GROUP_MEMBERS_MAX);
		client_init(&member->client, &member->settings, "");
		group->count++;
	}
}

void group_join(struct group *group, const struct hadafs_settings *settings)
{
	group->settings = settings;
	group->self = settings->number;
	group->patience = settings->patience * NS_PER_SECOND;
	pthread_mutex_init(&group->changing, NULL);
	key_derive(&settings->key, "hadafs mesh", &group->key);
	group->members = must_realloc(NULL, GROUP_MEMBERS_MAX * sizeof(*group->members));
	add_servers(group, settings->count);
}

void group_leave(struct group *group)
{
	for (unsigned i = 0; i < group->count; i++) {
		for (struct unclosed *each = group->members[i].unclosed, *next; each; each = next) {
			next = each->next;
			free(each);
		}
		client_destroy(&group->members[i].client);
	}
	free(group->members);
}

bool group_knows(struct group *group, unsigned server)
{
	if (server < group->count)
		return true;

	LOCKED(&group->changing);
	add_servers(group, group->settings->recount(group->settings, group->count));
	return server < group->count;
}

size_t group_list_open(const struct group *group, uint16_t members[GROUP_MEMBERS_MAX])
{
	return map_list_open(group_map(group), members);
}

unsigned keeper_of(const struct group *group, struct name name)
{
	return map_keeper(group_map(group), name_hash(name));
}

static bool is_stopping(struct waiter *waiter)
{
	return container_of(waiter, struct patience, waiter)->group->stopping;
}

static struct patience patience_for(struct group *group, uint64_t ns)
{
	return (struct patience){
		{.deadline = clock_now() + ns, .interrupted = is_stopping}, group, 0};
}

struct patience patience_of(struct group *group)
{
	return patience_for(group, group->patience);
}

static __thread bool is_impatient;

void patience_forgo(bool forgoes)
{
	is_impatient = forgoes;
}

static bool is_away(const struct member *member)
{
	return member->away_until && member->away_until > clock_now();
}

int patience_pause(struct patience *patience)
{
	const struct map *map = group_map(patience->group);

	for (unsigned i = 0; is_impatient && i < map->count; i++)
		if (map->members[i] < patience->group->count &&
		    is_away(&patience->group->members[map->members[i]]))
			return -EIO;
	patience->pause = min(max(2 * patience->pause, FIRST_PAUSE), LONGEST_PAUSE);

	/* Two that keep barring each other must not wake together. */
	uint64_t jitter = mix(clock_now()) % patience->pause;

	return wait_for_time(patience->pause / 2 + jitter, &patience->waiter) ? -EIO : 0;
}

static int call_self(struct group *group, const struct request *request, struct reply *reply,
		     struct holder **holder)
{
	bool writes = request->op == OP_WRITE;
	struct payload payload = {
		.length = writes ? request->data_length : 0,
		.data = writes ? request->data : reply->data,
		.memory = reply->data,
		.pipe = {-1, -1},
	};
	struct call call = {
		.request = request, .reply = reply, .open = *holder, .payload = &payload};
	int error = group->answers.run(&group->answers, &call);

	*holder = call.open;
	if (!writes) {
		reply->data_length = (uint32_t)payload.length;
		return error;
	}
	reply->count = request->data_length - payload.length;
	return reply->count ? 0 : error;
}

/* Notes how a call went, and gives -ENOTCONN for any way of not being there. */
static int heard_from(struct member *member, int error)
{
	bool is_silent = error == -ETIMEDOUT || error == -EINTR;

	if (is_silent || error == -ENOTCONN) {
		member->away_until = clock_now() + (is_silent ? SILENT_TIME : AWAY_TIME);
		return -ENOTCONN;
	}
	if (member->away_until)
		member->away_until = 0;
	return error;
}

static int call_once(struct group *group, unsigned number, const struct request *request,
		     struct reply *reply, struct patience *patience)
{
	struct holder *none = NULL;

	if (number == group->self)
		return call_self(group, request, reply, &none);
	if (!group_knows(group, number))
		return -EIO;

	struct member *member = &group->members[number];
	struct patience hurry = patience_for(group, HURRY_LIMIT);

	if (!patience && is_away(member))
		return -ENOTCONN;
	return heard_from(member, client_call(&member->client, request, reply,
					      &(patience ?: &hurry)->waiter));
}

/* A transaction that waited for one member while it held another could deadlock. */
static bool is_worth_repeating(const struct request *request, int error)
{
	return error == -ENOTCONN ||
	       (error == -EBUSY && !(request->op == OP_ASK && request->flags == ASK_PREPARE));
}

int member_call(struct group *group, unsigned member, const struct request *request,
		struct reply *reply, struct patience *patience)
{
	for (;;) {
		int error = call_once(group, member, request, reply, patience);

		if (!patience || !is_worth_repeating(request, error))
			return error;
		if (error == -ENOTCONN && !map_has(group_map(group), member))
			return -EREMCHG;
		if (patience_pause(patience))
			return -EIO;
	}
}

/* These two use only what is at hand. Whatever fails is asked again, the slow way. */
static void send_question(struct group *group, struct answer *answer, const struct request *request,
			  struct waiter *waiter)
{
	if (answer->member >= group->count || is_away(&group->members[answer->member]))
		return;

	struct member *member = &group->members[answer->member];
	int error = channel_take(&member->client, &answer->channel, waiter);

	if (error)
		heard_from(member, error);
	else
		channel_send(answer->channel, request, 1, true, waiter);
}

static void receive_answer(struct answer *answer, struct waiter *waiter)
{
	struct channel *channel = answer->channel;
	struct reply reply = {0};
	int error = channel_receive(channel, OP_ASK, &reply, &answer->status, waiter);

	if (!error && reply.data_length > wire_left(&answer->wire)) {
		channel_drop(channel);
		error = -ENOTCONN;
	}
	error = error ?: channel_receive_data(channel, answer->wire.at, reply.data_length, waiter);
	if (error == -ETIMEDOUT)
		heard_from(container_of(channel->client, struct member, client), error);
	if (error)
		answer->status = -ENOTCONN;
	else if (!answer->status)
		answer->wire = wire_over(answer->wire.at, reply.data_length);
	channel_give(channel);
}

static void ask_slowly(struct group *group, struct answer *answer, const struct request *request,
		       struct patience *patience)
{
	struct reply reply = {.data = answer->wire.at};

	answer->status = member_call(group, answer->member, request, &reply, patience);
	if (!answer->status)
		answer->wire = wire_over(reply.data, reply.data_length);
}

/* `stride` is 1 if each member has a request of its own, and 0 if they share the first. */
static struct survey *ask_all(struct group *group, const uint16_t *members, size_t count,
			      const struct request *request, size_t stride,
			      struct patience *patience)
{
	struct survey *survey = must_realloc(
		NULL, sizeof(*survey) + count * (sizeof(struct answer) + request->length));
	struct answer *answers = survey->answers;
	struct patience hurry = patience_for(group, HURRY_LIMIT);
	struct waiter *waiter = &(patience ?: &hurry)->waiter;

	survey->count = count;
	for (size_t i = 0; i < count; i++) {
		answers[i] = (struct answer){
			.member = members[i],
			.status = -ENOTCONN,
			.wire = wire_over((char *)(answers + count) + i * request->length,
					  request->length),
		};
		if (answers[i].member != group->self)
			send_question(group, &answers[i], request + i * stride, waiter);
	}
	for (size_t i = 0; i < count; i++)
		if (answers[i].member == group->self)
			ask_slowly(group, &answers[i], request + i * stride, NULL);
	for (size_t i = 0; i < count; i++)
		if (answers[i].channel)
			receive_answer(&answers[i], waiter);
	for (size_t i = 0; i < count; i++)
		if (is_worth_repeating(request, answers[i].status))
			ask_slowly(group, &answers[i], request + i * stride, patience);
	return survey;
}

struct survey *survey(struct group *group, const uint16_t *members, size_t count,
		      const struct request *request, struct patience *patience)
{
	const struct map *map = group_map(group);

	return ask_all(group, members ?: map->members, members ? count : map->count, request, 0,
		       patience);
}

struct survey *survey_each(struct group *group, const uint16_t *members, size_t count,
			   const struct request *requests, struct patience *patience)
{
	return ask_all(group, members, count, requests, 1, patience);
}

struct survey *survey_map(struct group *group, const struct map *map, struct request request,
			  struct patience *patience)
{
	request.epoch = map_tag(map);
	return survey(group, map->members, map->count, &request, patience);
}

int survey_error(const struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++)
		if (survey->answers[i].status)
			return survey->answers[i].status;
	return 0;
}

static int call_own(struct group *group, const struct request *request, struct reply *reply,
		    struct holder **own, struct patience *patience)
{
	int error;

	while ((error = call_self(group, request, reply, own)) == -EBUSY)
		if (patience_pause(patience))
			return -EIO;
	return error == -ENOTCONN ? -EREMCHG : error;
}

int handle_open(struct group *group, struct handle *handle, struct file_id id, uint32_t flags,
		uint64_t quota, struct patience *patience)
{
	char number[24];
	struct request request = {
		.op = OP_OPEN, .flags = flags, .file = {id, quota ? number : NULL}};
	struct reply reply = {0};
	struct holder *own = NULL;

	if (quota)
		snprintf(number, sizeof(number), "%ju", (uintmax_t)quota);

	int error = handle->member == group->self
			    ? call_own(group, &request, &reply, &own, patience)
			    : member_call(group, handle->member, &request, &reply, patience);

	if (error)
		return error;
	group->members[handle->member].has_our_opens = !own;
	handle->own = own;
	handle->token = reply.token;
	return 0;
}

int handle_call(struct group *group, struct handle *handle, struct request *request,
		struct reply *reply, struct patience *patience)
{
	struct holder *own = handle->own;
	uint64_t token = request->token = handle->token;

	if (own)
		return call_own(group, request, reply, &own, patience);

	/* It may have been redirected since the caller saw it open. */
	unsigned member = handle->member;
	int error = token && member != group->self
			    ? member_call(group, member, request, reply, patience)
			    : -ENOTOKEN;

	if (error == -ENOTOKEN)
		atomic_compare_exchange_strong(&handle->token, &token, 0);
	return error;
}

/* A member that was only out of reach keeps the token, with its locks, until it is told. */
static void close_token(struct group *group, unsigned number, uint64_t token,
			struct patience *patience)
{
	struct member *member = &group->members[number];
	struct request request = {.op = OP_CLOSE, .token = token};

	if (call_once(group, number, &request, &(struct reply){0}, patience) != -ENOTCONN)
		return;

	struct unclosed *unclosed = must_realloc(NULL, sizeof(*unclosed));

	*unclosed = (struct unclosed){token, member->unclosed};
	while (!atomic_compare_exchange_weak(&member->unclosed, &unclosed->next, unclosed))
		;
}

void handle_redirect(struct group *group, struct handle *handle, unsigned member)
{
	uint64_t token = atomic_exchange(&handle->token, 0);
	struct holder *own = atomic_exchange(&handle->own, NULL);
	unsigned former = atomic_exchange(&handle->member, member);

	if (own) {
		own->retired = handle->retired;
		handle->retired = own;
	} else if (token) {
		struct patience brief = patience_for(group, HURRY_LIMIT);

		close_token(group, former, token, &brief);
	}
}

void handle_close(struct group *group, struct handle *handle)
{
	handle_redirect(group, handle, handle->member);
	for (struct holder *own; (own = handle->retired);) {
		handle->retired = own->retired;
		group->answers.close(&group->answers, own);
	}
}

static void close_missed(struct group *group, struct member *member)
{
	struct unclosed *each = is_away(member) ? NULL : atomic_exchange(&member->unclosed, NULL);

	for (struct unclosed *next; each; each = next) {
		next = each->next;
		close_token(group, (unsigned)(member - group->members), each->token, NULL);
		free(each);
	}
}

void group_keep_alive(struct group *group)
{
	for (struct member *member = group->members; member < group->members + group->count;
	     member++) {
		struct patience hurry = patience_for(group, HURRY_LIMIT);

		if (member->has_our_opens && !is_away(member)) {
			heard_from(member, client_keep_alive(&member->client, &hurry.waiter));
		} else if (member->has_our_opens && clock_now() >= member->next_knock) {
			/* It may only have stalled, and its lease on our holds runs meanwhile. */
			client_keep_alive(&member->client, &hurry.waiter);
			member->next_knock = clock_now() + KNOCK_PERIOD;
		}
		close_missed(group, member);
	}
}

/* One question serves for all the pieces that have not moved. */
static struct survey *survey_pieces(struct group *group, const struct summary *summary,
				    struct patience *patience)
{
	struct request request = question(ASK_PIECE, summary->attr.id.ino);
	struct survey *pieces =
		survey(group, summary->stripes, summary->stripe_count, &request, patience);

	for (size_t i = 0; summary->apart && i < pieces->count; i++) {
		struct answer *answer = &pieces->answers[i];

		request.position = piece_of(summary, i).part;
		if (request.position)
			ask_slowly(group, answer, &request, patience);
	}
	return pieces;
}

int group_measure(struct group *group, struct summary *summary, struct patience *patience)
{
	AUTO_FREE struct survey *pieces = survey_pieces(group, summary, patience);
	uint64_t known_size = summary->attr.size;

	summary->attr.size = summary->attr.blocks = 0;
	summary->flags &= ~(uint32_t)FILE_LOST;
	for (size_t i = 0; i < pieces->count; i++) {
		struct answer *answer = &pieces->answers[i];
		struct piece_status piece = {0};

		/* A piece that is lost must not pass for a shorter file. */
		if (answer->status == -ENOENT && (summary->made >> i & 1)) {
			piece.size = known_size;
			summary->flags |= FILE_LOST;
		} else if (answer->status && answer->status != -ENOENT) {
			return answer->status == -EREMCHG ? -EMOVED : answer->status;
		}
		if (!answer->status) {
			code_piece_status((struct codec){&answer->wire, true}, &piece);
			summary->made |= UINT64_C(1) << i;
		}
		summary->attr.size = max(summary->attr.size, piece.size);
		summary->attr.blocks += piece.blocks;
		summary_take_time(summary, piece.mtime);
	}
	return 0;
}
