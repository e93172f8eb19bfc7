#include "hadafs/server/mesh/survey.h"

#include "hadafs/server/mesh/calls.h"
#include "hadafs/server/store/pieces.h"

/* These two use only what is at hand. Whatever fails is asked again, the slow way. */
static void send_question(struct group *group, struct answer *answer, const struct request *request,
			  struct waiter *waiter)
{
	if (answer->member >= group->count || member_is_away(&group->members[answer->member]))
		return;

	struct member *member = &group->members[answer->member];
	int error = channel_take(&member->client, &answer->channel, waiter);

	if (error)
		member_heard(member, error);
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
		member_heard(container_of(channel->client, struct member, client), error);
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
		if (call_is_worth_repeating(request, answers[i].status))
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
