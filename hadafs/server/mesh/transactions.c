#include "hadafs/server/mesh/transactions.h"

#include <errno.h>

#include "hadafs/server/mesh/survey.h"
#include "hadafs/server/store/ledger.h"

#define TIDIED_AT_ONCE 4096

struct transaction {
	uint64_t id;
	bool is_decided; /* and its bridge is done with it */
	bool is_being_settled;
	UT_hash_handle hh;
	size_t member_count; /* that have not synced it */
	uint16_t members[];
};

struct transactions {
	pthread_mutex_t mutex;
	struct transaction *by_id;
};

void plan_free(struct plan *plan)
{
	free(plan->steps);
}

static bool has_member(const uint16_t *members, size_t count, unsigned member)
{
	while (count && members[count - 1] != member)
		count--;
	return count;
}

void plan_add(struct plan *plan, struct step step)
{
	size_t room = STEP_SIZE_MAX + (step.link ? strlen(step.link) : 0) + wire_left(&step.record);

	plan->steps = must_realloc(plan->steps, plan->size + room);

	struct wire wire = wire_over(plan->steps + plan->size, room);

	code_step((struct codec){&wire, false}, &step);
	plan->size += wire_used(&wire);
	if (!has_member(plan->members, plan->member_count, step.member))
		plan->members[plan->member_count++] = (uint16_t)step.member;
}

static struct transaction *begin(struct group *group, uint64_t id, const uint16_t *members,
				 size_t count)
{
	struct transaction *transaction =
		must_realloc(NULL, sizeof(*transaction) + count * sizeof(*members));

	*transaction = (struct transaction){.id = id, .member_count = count};
	for (size_t i = 0; i < count; i++)
		transaction->members[i] = members[i];

	LOCKED(&group->transactions->mutex);
	HASH_ADD(hh, group->transactions->by_id, id, sizeof(id), transaction);
	return transaction;
}

/* The caller holds the mutex. */
static void end(struct transactions *transactions, struct transaction *transaction)
{
	HASH_DEL(transactions->by_id, transaction);
	free(transaction);
}

bool transaction_is_known(struct group *group, uint64_t id)
{
	struct transaction *transaction;

	LOCKED(&group->transactions->mutex);
	HASH_FIND(hh, group->transactions->by_id, &id, sizeof(id), transaction);
	return transaction;
}

static void record_decision(struct store *store, uint64_t id)
{
	crash_point("deciding");
	pthread_mutex_lock(&store->mutex);
	db_put(store->db, key_of(TABLE_DECIDED, id), "", 0, NULL, 0);
	db_write(store->db);
	pthread_mutex_unlock(&store->mutex);
	db_sync(store->db);
	crash_point("decided");
}

/*
 * A member that misses the outcome gets it later. By then it has restarted, or the transaction is
 * overdue there, and either way nobody reads what it touches.
 */
static int attempt(struct group *group, const struct map *map, const struct plan *plan,
		   struct patience *patience)
{
	uint64_t id = store_new_id(&group->store);
	struct transaction *transaction = begin(group, id, plan->members, plan->member_count);
	struct request request = question(ASK_PREPARE, id);

	request.epoch = map_tag(map);
	request.data = plan->steps;
	request.data_length = (uint32_t)plan->size;

	AUTO_FREE struct survey *votes =
		survey(group, plan->members, plan->member_count, &request, patience);
	int error = survey_error(votes);

	if (!error)
		record_decision(&group->store, id);
	request = question(error ? ASK_ABORT : ASK_COMMIT, id);
	free(survey(group, plan->members, plan->member_count, &request, NULL));

	LOCKED(&group->transactions->mutex);
	transaction->is_decided = true;
	if (error)
		end(group->transactions, transaction);
	return error;
}

int plan_run(struct group *group, const struct map *map, const struct plan *plan,
	     struct patience *patience)
{
	struct reply reply = {0};
	struct request request = {
		.op = OP_CHANGE,
		.flags = plan->is_durable ? CHANGE_DURABLY : 0,
		.epoch = map_tag(map),
		.data = plan->steps,
		.data_length = (uint32_t)plan->size,
	};

	if (plan->size > IO_MAX)
		return -ENAMETOOLONG;
	if (plan->member_count == 1)
		return member_call(group, plan->members[0], &request, &reply, patience);
	for (;;) {
		int error = attempt(group, map, plan, patience);

		if (error != -EBUSY)
			return error;
		if (patience_pause(patience))
			return -EIO;
	}
}

/* Lists, and flags, decided transactions that the member has not synced. */
static void list_unsettled(struct transactions *transactions, unsigned member, struct wire *ids)
{
	LOCKED(&transactions->mutex);
	for (struct transaction *each = transactions->by_id; each; each = each->hh.next) {
		each->is_being_settled = each->is_decided && wire_left(ids) &&
					 has_member(each->members, each->member_count, member);
		if (each->is_being_settled)
			wire_put64(ids, each->id);
	}
}

static void strike_out(struct group *group, unsigned member)
{
	struct transaction *each, *next;

	LOCKED(&group->transactions->mutex);
	pthread_mutex_lock(&group->store.mutex);
	HASH_ITER(hh, group->transactions->by_id, each, next) {
		for (size_t i = 0; each->is_being_settled && i < each->member_count; i++)
			if (each->members[i] == member)
				each->members[i] = each->members[--each->member_count];
		if (each->member_count)
			continue;
		db_delete(group->store.db, key_of(TABLE_DECIDED, each->id));
		end(group->transactions, each);
	}
	db_write(group->store.db);
	pthread_mutex_unlock(&group->store.mutex);
}

static void settle_with(struct group *group, unsigned member)
{
	uint64_t room[TIDIED_AT_ONCE];
	struct wire ids = wire_over(room, sizeof(room));
	struct request request = question(ASK_SETTLE, 0);
	struct reply reply = {0};

	list_unsettled(group->transactions, member, &ids);
	request.length = 0;
	request.data = room;
	request.data_length = (uint32_t)wire_used(&ids);
	if (request.data_length && (!map_has(group_map(group), member) ||
				    member_call(group, member, &request, &reply, NULL) == 0))
		strike_out(group, member);
}

void transactions_tidy(struct group *group)
{
	uint64_t overdue[TIDIED_AT_ONCE];
	size_t count = ledger_list_overdue(&group->store, overdue, ARRAY_SIZE(overdue));

	for (size_t i = 0; i < count; i++) {
		struct request request = question(ASK_OUTCOME, overdue[i]);
		struct reply reply = {0};

		request.length = 0;

		unsigned bridge = id_giver(overdue[i]) % GROUP_MEMBERS_MAX;
		int error = member_call(group, bridge, &request, &reply, NULL);

		/* Nobody knows what a lost server decided. fsck mends what is then half done. */
		if (error == -ECANCELED || (error && group_map(group)->roles[bridge] == ROLE_LOST))
			ledger_abort(&group->store, overdue[i]);
	}
	for (unsigned member = 0; member < group->count; member++)
		settle_with(group, member);
}

static bool load_one(void *context, const struct db_key *key, UNUSED struct wire value)
{
	struct group *group = context;
	const struct map *map = group_map(group);

	if (map->count)
		begin(group, key_number(key), map->members, map->count)->is_decided = true;
	return true;
}

int transactions_load(struct group *group)
{
	group->transactions = must_realloc(NULL, sizeof(*group->transactions));
	*group->transactions = (struct transactions){.mutex = PTHREAD_MUTEX_INITIALIZER};
	return db_scan_table(group->store.db, TABLE_DECIDED, load_one, group);
}

void transactions_free(struct group *group)
{
	while (group->transactions && group->transactions->by_id)
		end(group->transactions, group->transactions->by_id);
	free(group->transactions);
}
