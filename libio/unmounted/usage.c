#include "libio/unmounted/usage.h"

/* NULL if the process has no session. It is not worth one. */
static struct client *post_tally(struct shadow *shadow, struct call_tally *tally, enum way way)
{
	struct bridge *bridge = shadow->visit->passing[shadow->volume->number];

	if (!bridge && (shadow->visit->call.admitted || call_is_under_way()))
		bridge = shadow->volume->bridge;
	if (bridge)
		outbox_post_own(&bridge->client, tally, way, shadow->record->token,
				shadow->record->site);
	return bridge ? &bridge->client : NULL;
}

void shadow_post_usage(struct shadow *shadow)
{
	post_tally(shadow, &shadow->view->usage, WAY_UNMOUNTED);
}

void shadow_count_copy(struct shadow *from, struct shadow *to, size_t moved)
{
	struct call_tally tally = {0};

	usage_count(&tally, READING, USAGE_IN_ORDER, moved);
	post_tally(from, &tally, WAY_COPY);
	usage_count(&tally, WRITING, USAGE_IN_ORDER, moved);

	struct client *client = post_tally(to, &tally, WAY_COPY);

	if (client)
		outbox_send(client);
}

void shadow_send_usage(struct shadow *shadow)
{
	struct client *client = post_tally(shadow, &shadow->view->usage, WAY_UNMOUNTED);

	if (client)
		outbox_send(client);
}

void shadow_count(struct shadow *shadow, enum direction direction, uint64_t offset, size_t moved)
{
	bool is_due = usage_count(&shadow->view->usage, direction, offset, moved);

	if (shadow->view == &shadow->passing)
		shadow_send_usage(shadow);
	else if (is_due)
		shadow_post_usage(shadow);
}
