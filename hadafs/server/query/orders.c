#include "hadafs/server/query/orders.h"

#include "hadafs/server/mover/mover.h"

static int tell_members(struct task *task, UNUSED struct wire given, struct wire *answer)
{
	for (unsigned member = 0; member < task->group->count; member++)
		wire_put32(answer, member);
	return 0;
}

static const struct {
	order_answerer *answer;
	order_starter *start;
} orders[ORDER_LIMIT] = {
	[ORDER_MEMBERS] = {.answer = tell_members},
	[ORDER_STAGE] = {.answer = mover_serve},
};

/* A copy, since the request's data lies in the memory that the answer goes to. */
static void *copy_of_data(const struct request *request)
{
	return memcpy(must_realloc(NULL, request->data_length), request->data,
		      request->data_length);
}

int orders_answer(struct task *task)
{
	const struct request *request = task->request;

	if (request->flags >= ORDER_LIMIT || !orders[request->flags].answer)
		return -EOPNOTSUPP;

	AUTO_FREE void *given = copy_of_data(request);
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
