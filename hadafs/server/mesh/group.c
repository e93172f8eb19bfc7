#include "hadafs/server/mesh/group.h"

#include <errno.h>

#include "core/setup/log.h"
#include "hadafs/server/mesh/calls.h"

#define FIRST_PAUSE (50 * NS_PER_US)
#define LONGEST_PAUSE (50 * NS_PER_MS)
#define AWAY_TIME (250 * NS_PER_MS)
#define SILENT_TIME (5 * NS_PER_SECOND)

static int issue_ticket(struct client *client, struct ticket *ticket, UNUSED struct waiter *waiter)
{
	struct credential self = {.uid = geteuid(), .gid = getegid()};

	ticket_issue(&container_of(client, struct member, client)->group->key, &self, time(NULL),
		     ticket);
	return 0;
}

static void note_connection(const struct channel *channel, int error)
{
	struct member *member = container_of(channel->client, struct member, client);
	long number = member - member->group->members;

	if (!error && channel->number == 0 &&
	    atomic_exchange(&member->incarnation, channel->incarnation) != channel->incarnation)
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
				     .on_connect = note_connection},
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

struct patience patience_for(struct group *group, uint64_t ns)
{
	return (struct patience){
		{.deadline = clock_now() + ns, .interrupted = is_stopping}, group, 0};
}

struct patience patience_of(struct group *group)
{
	return patience_for(group, group->patience);
}

static __thread struct {
	bool is_impatient;
	bool doubts; /* that a member is still away */
	uint64_t doubts_until;
} mood;

void patience_forgo(bool forgoes)
{
	mood.is_impatient = forgoes;
}

void patience_forgo_once_sure(void)
{
	mood.is_impatient = mood.doubts = true;
}

bool member_is_away(const struct member *member)
{
	return member->away_until && member->away_until > clock_now();
}

static bool any_is_away(const struct group *group)
{
	const struct map *map = group_map(group);

	for (unsigned i = 0; i < map->count; i++)
		if (map->members[i] < group->count &&
		    member_is_away(&group->members[map->members[i]]))
			return true;
	return false;
}

int patience_pause(struct patience *patience)
{
	if (mood.is_impatient && any_is_away(patience->group)) {
		if (mood.doubts)
			mood.doubts_until = clock_now() + 2 * AWAY_TIME;
		mood.doubts = false;
		if (clock_now() >= mood.doubts_until)
			return -EIO;
	}
	patience->pause = min(max(2 * patience->pause, FIRST_PAUSE), LONGEST_PAUSE);

	/* Two that keep barring each other must not wake together. */
	uint64_t jitter = mix(clock_now()) % patience->pause;

	return wait_for_time(patience->pause / 2 + jitter, &patience->waiter) ? -EIO : 0;
}

int member_call_self(struct group *group, const struct request *request, struct reply *reply,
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

int member_heard(struct member *member, int error)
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

int member_call_once(struct group *group, unsigned number, const struct request *request,
		     struct reply *reply, struct patience *patience)
{
	struct holder *none = NULL;

	if (number == group->self)
		return member_call_self(group, request, reply, &none);
	if (!group_knows(group, number))
		return -EIO;

	struct member *member = &group->members[number];
	struct patience hurry = patience_for(group, HURRY_LIMIT);

	if (!patience && member_is_away(member))
		return -ENOTCONN;
	return member_heard(member, client_call(&member->client, request, reply,
						&(patience ?: &hurry)->waiter));
}

/* A transaction that waited for one member while it held another could deadlock. */
bool call_is_worth_repeating(const struct request *request, int error)
{
	return error == -ENOTCONN ||
	       (error == -EBUSY && !(request->op == OP_ASK && request->flags == ASK_PREPARE));
}

int member_call(struct group *group, unsigned member, const struct request *request,
		struct reply *reply, struct patience *patience)
{
	for (;;) {
		int error = member_call_once(group, member, request, reply, patience);

		if (!patience || !call_is_worth_repeating(request, error))
			return error;
		if (error == -ENOTCONN && !map_has(group_map(group), member))
			return -EREMCHG;
		if (patience_pause(patience))
			return -EIO;
	}
}
