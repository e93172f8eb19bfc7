#include "hadafs/server/query/orders.h"

#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/mover/mover.h"

static int tell_members(struct task *task, UNUSED struct wire given, struct wire *answer)
{
	for (uint32_t i = 0; i < task->map->count; i++)
		wire_put32(answer, task->map->members[i]);
	return 0;
}

static int tell_standing(struct task *task, struct wire given, struct wire *answer)
{
	AUTO_FREE struct standing *standing = must_realloc(NULL, sizeof(*standing));
	uint32_t server = wire_get32(&given);
	int error = wire_finished(&given) ? gossip_with(task->group, server, standing) : -EINVAL;

	if (error)
		return error == -ENOTCONN ? -EHOSTDOWN : error;
	if (!task->call->is_administrator) /* they have paths */
		standing->delays_size = 0;
	code_standing((struct codec){answer, false}, standing);
	return 0;
}

static int propose(struct task *task, struct wire given, UNUSED struct wire *answer)
{
	AUTO_FREE struct map *map = must_realloc(NULL, sizeof(*map));
	uint32_t server = wire_get32(&given);

	code_map((struct codec){&given, true}, map);
	if (!wire_finished(&given) || !group_knows(task->group, server))
		return -EINVAL;
	return task->call->is_administrator ? gossip_propose(task->group, server, map) : -EPERM;
}

static const struct {
	order_answerer *answer;
	order_starter *start;
} orders[ORDER_LIMIT] = {
	[ORDER_MEMBERS] = {.answer = tell_members}, [ORDER_STANDING] = {.answer = tell_standing},
	[ORDER_PROPOSE] = {.answer = propose},	    [ORDER_QUERY] = {.start = select_start},
	[ORDER_ERASE] = {.start = erase_start},	    [ORDER_CHECK] = {.start = check_start},
	[ORDER_JOB] = {.answer = jobs_serve},	    [ORDER_END_JOB] = {.start = jobs_start_ending},
	[ORDER_STAGE] = {.answer = mover_serve},
};

int orders_answer(struct task *task)
{
	const struct request *request = task->request;

	if (request->flags >= ORDER_LIMIT || !orders[request->flags].answer)
		return -EOPNOTSUPP;

	/* The request's data lies in the memory that the answer goes to. */
	AUTO_FREE void *given = must_copy(request->data, request->data_length);
	struct wire answer = wire_over(task->call->payload->memory, request->length);
	int error = orders[request->flags].answer(task, wire_over(given, request->data_length),
						  &answer);

	if (error == -ERESTART)
		memcpy(task->call->payload->memory, given, request->data_length);
	payload_filled(task->call->payload, wire_used(&answer));
	return error ?: answer.failed ? -EMSGSIZE : 0;
}

int orders_start(struct task *task)
{
	const struct request *request = task->request;
	struct stream *stream = NULL;

	if (request->flags >= ORDER_LIMIT || !orders[request->flags].start)
		return -EOPNOTSUPP;

	int error = orders[request->flags].start(
		task, wire_over(request->data, request->data_length), &stream);

	if (error)
		return error;

	struct open *open = must_realloc(NULL, sizeof(*open));

	*open = (struct open){.stream = stream};
	task->call->open = open;
	return 0;
}
