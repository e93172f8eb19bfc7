#include "hadash/follow.h"

#include <inttypes.h>
#include <signal.h>

#include "core/setup/log.h"
#include "core/setup/size.h"
#include "hadafs/map.h"
#include "hadash/bar.h"
#include "hadash/orders.h"
#include "hadash/output.h"

#define ASKING_PAUSE (10 * NS_PER_MS)

struct follower {
	struct site *site;
	enum following how;
	struct stage_request request;
	struct tally tally;
	struct bar bar;
	uint64_t first_round;
	uint64_t failures_shown;
	json_t *lists[NOTE_DELETE + 1]; /* with --json, by kind of note */
};

static volatile sig_atomic_t was_signalled;

int stage_ask(struct site *site, struct stage_request request, struct staging *staging,
	      struct wire *answer)
{
	static uint8_t asking[STAGE_REQUEST_SIZE + STAGING_SIZE_MAX], room[IO_MAX];
	struct wire given = wire_over(asking, sizeof(asking));

	request.version = STAGE_VERSION;
	code_stage_request((struct codec){&given, false}, &request);
	if (staging)
		code_staging((struct codec){&given, false}, staging);
	*answer = wire_over(room, sizeof(room));
	return given.failed ? -E2BIG
			    : order_ask(&site->fs->bridge, ORDER_STAGE, written(&given), answer);
}

int stage_list(struct site *site, task_visitor *visit, void *context)
{
	struct stage_request request = {.verb = STAGE_LIST};

	for (int absent = 0;;) {
		struct wire page;
		int error = stage_ask(site, request, NULL, &page);

		absent += (int)(wire_get32(&page) % (GROUP_MEMBERS_MAX + 1));
		if (error || !wire_left(&page))
			return error ?: page.failed ? -EPROTO : absent;
		while (wire_left(&page)) {
			struct tally task = {0};

			code_tally((struct codec){&page, true}, &task);
			if (page.failed)
				return -EPROTO;
			visit(context, &task);
			request.server = task.server;
			request.position = task.id + 1;
		}
	}
}

struct task_id task_id(uint64_t id)
{
	struct task_id name;

	snprintf(name.text, sizeof(name.text), "%0*" PRIx64, TASK_ID_DIGITS, id & TASK_ID_MAX);
	return name;
}

int stage_complain(uint64_t task, int error)
{
	struct task_id id = task_id(task);

	if (error == -ESRCH)
		log_error(
			"task %s is unknown, another user's, or ended with its server; see 'hadash "
			"tasks'",
			id.text);
	else if (error == -EHOSTDOWN)
		log_error("task %s may be with a server that is down; see 'spillway status'",
			  id.text);
	else if (error == -EIO)
		log_error("the server does not answer; see 'spillway status', and run this again");
	else if (error == -EUSERS)
		log_error("you have %d tasks on this server already; wait for one, or cancel one",
			  TASKS_PER_USER);
	else if (error == -E2BIG)
		log_error("the paths and patterns take more than %s; name their directory instead",
			  size_label(STAGING_SIZE_MAX).text);
	else if (error == -EPROTONOSUPPORT || error == -EOPNOTSUPP)
		log_error("the server is of another version; use the hadash that came with it");
	else
		log_error("the server refused the task: %s; see its log", strerror(-error));
	return EXIT_FAILURE;
}

const char *kind_name(const struct tally *tally)
{
	static const char *const names[] = {
		[STAGING_IN] = "stage-in", [STAGING_OUT] = "stage-out", [STAGING_DRAIN] = "drain"};

	return names[tally->kind];
}

const char *state_name(const struct tally *tally)
{
	static const char *const names[] = {[TASK_RUNNING] = "running",
					    [TASK_WAITING] = "waiting",
					    [TASK_DONE] = "done",
					    [TASK_FAILED] = "failed",
					    [TASK_CANCELLED] = "cancelled"};

	return names[tally->state];
}

json_t *tally_json(const struct tally *tally)
{
	const struct {
		const char *key;
		uint64_t value;
	} numbers[] = {
		{"uid", tally->uid},
		{"source_count", tally->source_count},
		{"started", tally->started},
		{"files", tally->files},
		{"files_done", tally->files_done},
		{"files_copied", tally->files_copied},
		{"files_open", tally->open_files},
		{"files_deleted", tally->deleted},
		{"bytes", tally->bytes},
		{"bytes_done", tally->bytes_done},
		{"bytes_copied", tally->bytes_copied},
		{"failures", tally->failures},
	};
	json_t *object = must_have(
		json_pack("{s:s, s:s, s:s, s:o, s:b, s:o}", "id", task_id(tally->id).text, "kind",
			  kind_name(tally), "state", state_name(tally), "server",
			  json_sprintf("hadafsd-%u", tally->server), "detached",
			  (tally->flags & STAGING_DETACH) != 0, "ended",
			  tally->ended ? json_integer((json_int_t)tally->ended) : json_null()));

	json_set_name(object, "source", tally->source);
	json_set_name(object, "destination", tally->destination);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		json_object_set_new(object, numbers[i].key,
				    json_integer((json_int_t)numbers[i].value));
	return object;
}

static void show_note(struct follower *follower, const struct note *note)
{
	json_t *list = follower->lists[note->kind];

	bar_clear(&follower->bar);
	if (note->kind == NOTE_FAILURE) {
		log_error("%s: %s", note->path, note->cause);
		follower->failures_shown++;
	} else if (!list) {
		fputs(note->kind == NOTE_COPY ? "copy " : "delete ", stdout);
		print_name(note->path);
		putchar('\n');
	}
	if (!list)
		return;

	json_t *object = must_have(json_pack("{s:s*}", "cause", note->cause));

	json_set_name(object, "path", note->path);
	json_array_append_new(list, object);
}

/* Says whether there were any. */
static bool show_notes(struct follower *follower, struct wire notes)
{
	size_t size = wire_left(&notes);

	while (wire_left(&notes)) {
		struct note note = {0};

		code_note((struct codec){&notes, true}, &note);
		if (notes.failed)
			break;
		show_note(follower, &note);
	}
	follower->request.position += size;
	return size;
}

/* A round that was under way may have missed a file, so it takes the one after. */
static bool has_caught_up(struct follower *follower)
{
	const struct tally *tally = &follower->tally;

	follower->first_round = min(follower->first_round, tally->rounds);
	return tally->kind == STAGING_DRAIN && tally->rounds >= follower->first_round + 2 &&
	       (!tally->open_files || tally->failures);
}

/* Takes an answer, and says whether that was the last. */
static bool take(struct follower *follower, struct wire notes)
{
	const struct tally *tally = &follower->tally;
	bool has_ended = tally_has_ended(tally);

	follower->request.server = tally->server;
	if (follower->how == FOLLOW_CANCELLING)
		return has_ended;
	if (follower->how == FOLLOW_DETACHING && !has_ended)
		return tally->phase != WALK_STARTING || tally->state == TASK_WAITING;
	if (!has_ended && has_caught_up(follower)) {
		show_notes(follower, notes);
		return true;
	}
	if ((has_ended || follower->how == FOLLOW_ATTENDING) && show_notes(follower, notes) &&
	    has_ended)
		return false;
	if (!has_ended)
		bar_draw(&follower->bar, tally);
	return has_ended;
}

static int follow(struct follower *follower)
{
	uint64_t patience = follower->site->config.hadafs.patience * NS_PER_SECOND;
	uint64_t last_heard = clock_now();
	bool has_cancelled = false;

	for (;;) {
		struct stage_request request = follower->request;
		uint64_t asked = clock_now();
		struct wire answer;
		bool cancels =
			follower->how == FOLLOW_CANCELLING || (was_signalled && !has_cancelled);

		request.verb = cancels ? STAGE_CANCEL : request.verb;

		int error = stage_ask(follower->site, request, NULL, &answer);

		if (error && error != -EINTR &&
		    (error != -EHOSTDOWN || asked > last_heard + patience))
			return error;
		if (!error) {
			last_heard = asked;
			has_cancelled |= cancels;
			code_tally((struct codec){&answer, true}, &follower->tally);
			if (answer.failed)
				return -EPROTO;

			/* Only an answer to ATTEND has all the notes. */
			if ((!cancels || follower->how == FOLLOW_CANCELLING) &&
			    take(follower, answer))
				return 0;
		}
		if (clock_now() < asked + ASKING_PAUSE / 10)
			clock_sleep(error ? 10 * ASKING_PAUSE : ASKING_PAUSE / 10);
	}
}

static void note_signal(UNUSED int number)
{
	was_signalled = true;
}

/* A second signal ends the command at once. */
static void catch_signals(void)
{
	static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
	struct sigaction action = {.sa_handler = note_signal,
				   .sa_flags = SA_RESTART | SA_RESETHAND};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (signal(numbers[i], SIG_IGN) != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
}

static void print_outcome(struct follower *follower)
{
	static const char *const keys[] = {
		[NOTE_FAILURE] = "errors", [NOTE_COPY] = "copied", [NOTE_DELETE] = "deleted"};
	const struct tally *tally = &follower->tally;

	if (follower->site->options->json) {
		json_t *object = tally_json(tally);
		bool has_names = tally->flags & (STAGING_DRY_RUN | STAGING_VERBOSE);

		for (unsigned kind = NOTE_FAILURE; kind <= (has_names ? NOTE_DELETE : NOTE_FAILURE);
		     kind++)
			json_object_set(object, keys[kind], follower->lists[kind]);
		json_print(object);
	} else if (follower->how == FOLLOW_DETACHING) {
		puts(task_id(tally->id).text);
	} else if (follower->how != FOLLOW_CANCELLING && isatty(STDOUT_FILENO)) {
		printf("%s %ju of %ju files",
		       tally->flags & STAGING_DRY_RUN ? "would copy" : "copied",
		       (uintmax_t)tally->files_copied,
		       (uintmax_t)max(tally->files, tally->files_copied));
		if (tally->bytes_copied)
			printf(", %s", size_label(tally->bytes_copied).text);
		if (tally->flags & STAGING_DELETE)
			printf("; %ju extraneous", (uintmax_t)tally->deleted);
		putchar('\n');
	}
}

static int judge(const struct follower *follower)
{
	const struct tally *tally = &follower->tally;
	struct task_id id = task_id(tally->id);

	if (follower->how == FOLLOW_CANCELLING ||
	    (follower->how == FOLLOW_DETACHING && !tally_has_ended(tally)))
		return 0;
	if (tally->state == TASK_CANCELLED)
		log_error("task %s was cancelled; run it again to copy the rest", id.text);
	else if (tally->failures > follower->failures_shown)
		log_error("task %s had %ju more failures; see the log of hadafsd-%u", id.text,
			  (uintmax_t)(tally->failures - follower->failures_shown), tally->server);
	return tally->failures || tally->state > TASK_DONE ? EXIT_FAILURE : 0;
}

int task_follow(struct site *site, uint64_t id, enum following how)
{
	struct follower follower = {
		.site = site,
		.how = how,
		.request = {.verb = how == FOLLOW_ATTENDING ? STAGE_ATTEND : STAGE_WATCH,
			    .task = id,
			    .server = UINT32_MAX},
		.first_round = UINT64_MAX - 2,
	};

	for (unsigned kind = NOTE_FAILURE; site->options->json && kind <= NOTE_DELETE; kind++)
		follower.lists[kind] = must_have(json_array());
	if (how == FOLLOW_ATTENDING)
		catch_signals();

	int error = follow(&follower);

	bar_clear(&follower.bar);
	if (!error)
		print_outcome(&follower);
	for (unsigned kind = NOTE_FAILURE; kind <= NOTE_DELETE; kind++)
		json_decref(follower.lists[kind]);
	return error ? stage_complain(id, error) : judge(&follower);
}
