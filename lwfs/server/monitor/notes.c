/* What clients tell of their programs, and the names of the files that it concerns. */
#include <errno.h>

#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/internal.h"

/* Of a longer path, the end is kept. */
#define LABEL_PATH_MAX 240

struct file_label *monitor_label(const struct monitor *monitor, const struct request *request,
				 const struct reply *reply)
{
	if (!monitor || request->op == OP_START || (request->flags & OPEN_DIRECTORY))
		return NULL;

	const char *directory = request->file.path ?: "...";
	char path[2 * PATH_MAX];
	char *end = stpcpy(path, directory);

	if (request->name)
		end = stpcpy(stpcpy(end, directory[0] ? "/" : ""), request->name);

	const char *kept = end - path > LABEL_PATH_MAX ? end - LABEL_PATH_MAX : path;
	size_t prefix = strlen(monitor->file_system);
	struct file_label *label =
		malloc(sizeof(*label) + prefix + sizeof("/...") + (size_t)(end - kept));

	if (!label)
		return NULL;
	while (kept != path && (*kept & 0xc0) == 0x80) /* within a character */
		kept++;
	label->key =
		hash_key(reply->attr.id.ino ^ reply->attr.id.stamp, monitor->file_system, prefix);
	stpcpy(stpcpy(stpcpy(label->name, monitor->file_system), kept == path ? "/" : "/..."),
	       kept);
	return label;
}

void monitor_closing(struct monitor *monitor, const struct server_open *open)
{
	if (!monitor || !open->label)
		return;

	size_t size = sizeof(*open->label) + strlen(open->label->name) + 1;
	struct file_label *copy = malloc(size);

	if (!copy)
		return;
	memcpy(copy, open->label, size);
	copy->token = open->token;
	free(atomic_exchange(&monitor->closed[open->token % CLOSED_LABELS], copy));
}

static void add_labelled(struct tap *tap, const struct usage_note *note,
			 const struct file_label *label)
{
	struct ledger *ledger = tap->ledger;

	LOCKED(&ledger->mutex);
	if (ledger_record(ledger))
		record_add_note(ledger->unsaved, note, tap->node,
				label ? label->key : hash_key(note->token, "", 0),
				label ? label->name : NULL);
}

static void add_note(struct monitor *monitor, struct tap *tap, const struct usage_note *note)
{
	struct sessions *sessions = &monitor->server->sessions;
	struct server_open *open = open_get(sessions, note->token);

	if (open) {
		add_labelled(tap, note, open->label);
		open_put(sessions, open);
		return;
	}

	/* It is out of its place while in use, so that nobody frees it. */
	struct file_label *_Atomic *place = &monitor->closed[note->token % CLOSED_LABELS];
	struct file_label *label = atomic_exchange(place, NULL);

	add_labelled(tap, note, label && label->token == note->token ? label : NULL);
	if (!atomic_compare_exchange_strong(place, &(struct file_label *){NULL}, label))
		free(label);
}

int monitor_hear(struct monitor *monitor, struct session *session, const struct frame *frame)
{
	struct wire wire = wire_over(frame->body, frame->body_length);
	const char *node = frame->type == OP_INTRODUCE ? wire_get_string(&wire) : "";

	if (frame->flags != FRAME_NO_REPLY || frame->status || frame->bulk_length || !node ||
	    strlen(node) >= NODE_NAME_SIZE || (frame->type == OP_INTRODUCE && wire_left(&wire)))
		return -EPROTO;

	struct tap *tap = monitor ? monitor_tap(monitor, session, node) : NULL;

	while (wire_left(&wire)) {
		struct usage_note note;

		if (usage_note_get(&wire, &note))
			return -EPROTO;
		if (tap)
			add_note(monitor, tap, &note);
	}
	return 0;
}
