#include "lwfs/client/outbox.h"

#include <errno.h>
#include <sched.h>

#include "lwfs/client/client.h"

#define SEND_PATIENCE NS_PER_SECOND

/* Its holder only copies a few bytes, but may be the thread that a signal handler stopped. */
#define TRIES 64

int outbox_introduce(struct channel *channel, struct waiter *waiter)
{
	const char *node = channel->client->settings->node;
	struct wire wire = wire_over(channel->scratch, sizeof(channel->scratch));

	if (!node[0])
		return 0;
	wire_put_string(&wire, node);

	const struct frame frame = {
		.type = OP_INTRODUCE,
		.flags = FRAME_NO_REPLY,
		.body = channel->scratch,
		.body_length = (uint32_t)wire_used(&wire),
	};

	return channel->link->ops->send(channel->link, &frame, 1, waiter);
}

static bool sites_agree(uint64_t a, uint64_t b)
{
	return !a || !b || (a & SITE_SERVER_MASK) == (b & SITE_SERVER_MASK);
}

bool outbox_take(struct channel *channel, struct frame *frame, void *body, size_t room)
{
	struct outbox *outbox = &channel->client->outbox;

	if (!outbox->size || room < OUTBOX_SIZE || atomic_exchange(&outbox->is_held, true))
		return false;

	uint32_t size = sites_agree(outbox->site, channel->site) ? outbox->size : 0;

	if (size) {
		memcpy(body, outbox->bytes, size);
		outbox->size = 0;
		outbox->site = 0;
	}
	outbox->is_held = false;
	*frame = (struct frame){
		.type = OP_USAGE, .flags = FRAME_NO_REPLY, .body = body, .body_length = size};
	return size;
}

/* Gives -EBUSY, or -ENOSPC if what is there must go first. */
static int try_to_post(struct outbox *outbox, const struct usage_note *note, uint64_t site)
{
	if (atomic_exchange(&outbox->is_held, true))
		return -EBUSY;

	struct wire wire = wire_over(outbox->bytes + outbox->size, OUTBOX_SIZE - outbox->size);

	wire.failed = !sites_agree(outbox->site, site);
	usage_note_put(&wire, note);
	if (!wire.failed) {
		outbox->size += (unsigned)wire_used(&wire);
		outbox->site = site ?: outbox->site;
	}
	outbox->is_held = false;
	return wire.failed ? -ENOSPC : 0;
}

static int send_once(struct client *client)
{
	struct waiter waiter = waiter_for(SEND_PATIENCE);
	uint64_t site = client->outbox.site;
	struct channel *channel;
	struct frame frame;
	int error = channel_take_at(client, site, &channel, &waiter);

	/* Another server does not know the files' names, but it can count their bytes. */
	if (error && site) {
		client->outbox.site = 0;
		error = channel_take(client, &channel, &waiter);
	}
	if (error)
		return error;
	if (outbox_take(channel, &frame, channel->scratch, sizeof(channel->scratch)))
		error = channel->link->ops->send(channel->link, &frame, 1, &waiter);
	if (error)
		channel_drop(channel);
	channel_give(channel);
	return error;
}

void outbox_post(struct client *client, const struct usage_note *note, uint64_t site)
{
	for (unsigned tries = 0; client->settings->node[0] && tries < TRIES; tries++) {
		int error = try_to_post(&client->outbox, note, site);

		if (error == -EBUSY)
			sched_yield();
		else if (!error || send_once(client))
			return;
	}
}

uint64_t outbox_post_own(struct client *client, struct call_tally *usage, enum way way,
			 uint64_t token, uint64_t site)
{
	char program[PROGRAM_NAME_SIZE] = "";
	struct usage_note note = {.token = token, .way = way, .program = program};

	if (!usage_take(usage, &note))
		return 0;
	note.process = client->outbox.process;
	memcpy(program, program_invocation_short_name,
	       strnlen(program_invocation_short_name, sizeof(program) - 1));
	outbox_post(client, &note, site);
	return usage_note_bytes(&note, READING) + usage_note_bytes(&note, WRITING);
}

void outbox_send(struct client *client)
{
	if (!client->outbox.size)
		return;
	client->outbox.sent_at = clock_now();
	send_once(client);
}

void outbox_send_soon(struct client *client)
{
	if (clock_now() - client->outbox.sent_at >= USAGE_PERIOD)
		outbox_send(client);
}
