#include "lwfs/client/tender.h"

#include <errno.h>

#include "core/random.h"
#include "lwfs/client/pulsing.h"

#define BEAT_LONGEST NS_PER_SECOND
#define RETRY_PAUSE (50 * NS_PER_MS)

/* What a program's call may lose to a look at a server that it does not need. */
#define GLANCE_LIMIT (50 * NS_PER_MS)

/* Over this long, two clocks drift apart by far less than the margin. */
#define CLOCK_MEMORY (10 * NS_PER_SECOND)

#define SUCCESSORS_PER_TURN 3

/* `failover` is spent on three pulses that a promise covers, a margin, and the successor's look. */
static uint64_t pulse_limit(const struct tender *tender)
{
	return tender->settings.failover / 5;
}

static uint64_t promise_length(const struct tender *tender)
{
	return 3 * pulse_limit(tender);
}

static uint64_t margin(const struct tender *tender)
{
	return pulse_limit(tender) / 2;
}

static uint64_t beat_period(const struct tender *tender)
{
	return min(pulse_limit(tender), BEAT_LONGEST);
}

void tender_start(struct tender *tender, const struct tender_settings *settings,
		  struct servers *servers, struct client *client, unsigned home)
{
	tender->settings = *settings;
	tender->servers = servers;
	tender->client = client;
	tender->home = home;
	tender->export = pulse_digest(settings->export, strlen(settings->export));
	servers->is_bound = servers->count > 1 || settings->patience;
}

void tender_stop(struct tender *tender)
{
	for (unsigned server = 0; tender->servers && server < tender->servers->count; server++)
		if (tender->ties[server].link)
			link_drop(&tender->ties[server].link);
}

void tender_renew(struct tender *tender)
{
	tender->is_leaving = false;
	for (unsigned server = 0; server < tender->servers->count; server++) {
		struct server_view *view = &tender->servers->views[server];

		tender->ties[server] = (struct tie){0};
		view->tenancy = 0;
		if (view->state != SERVER_AWAY)
			view->state = SERVER_UNHEARD;
	}
}

static int find_address(struct tender *tender, unsigned server)
{
	struct address *address = &tender->servers->views[server].address;

	return address->length ? 0 : tender->settings.resolve(tender, server, address);
}

int tender_meet(struct tender *tender, unsigned server)
{
	struct server_view *view = &tender->servers->views[server];
	int error = find_address(tender, server);

	if (!error && !view->tenancy) {
		tender->ties[server].key = random_id();
		view->tenancy = tenancy_id(tender->ties[server].key);
	}
	return error;
}

static void tell(struct tender *tender, unsigned server, enum server_state former)
{
	if (tender->settings.on_change)
		tender->settings.on_change(tender, server, former, tender->ties[server].error);
}

static void set_state(struct tender *tender, unsigned server, enum server_state state)
{
	enum server_state former = atomic_exchange(&tender->servers->views[server].state, state);

	if (state == SERVER_UP)
		tender->ties[server].left_at = 0;
	if (former != state)
		tell(tender, server, former);
}

static void set_away(struct tender *tender, unsigned server)
{
	struct tie *tie = &tender->ties[server];

	if (!tie->promised)
		tie->key = 0;
	tie->since = tie->promised = 0;
	tie->left_at = tie->left_at ?: clock_now();
	tie->glance_due = clock_now() + beat_period(tender);
	set_state(tender, server, SERVER_AWAY);
	tender->servers->views[server].tenancy = 0;
}

void tender_pass_over(struct tender *tender, unsigned server, int error)
{
	tender->ties[server].error = error;
	set_away(tender, server);
}

/* One look at one server. */
struct look {
	struct tender *tender;
	unsigned server;
	uint64_t limit;	       /* for each pulse */
	struct waiter *waiter; /* of the call that it is made for; may be NULL */
};

static struct waiter waiter_within(const struct look *look, uint64_t limit)
{
	struct waiter waiter = waiter_for(limit);

	waiter.heeds_signals = look->waiter && look->waiter->heeds_signals;
	return waiter;
}

static void pass_on_signal(const struct look *look, const struct waiter *waiter)
{
	if (look->waiter)
		look->waiter->signalled |= waiter->signalled;
}

static int send_pulse(const struct look *look, struct pulse pulse, struct echo *echo)
{
	struct tender *tender = look->tender;
	struct server_view *view = &tender->servers->views[look->server];
	struct tie *tie = &tender->ties[look->server];
	struct waiter waiter = waiter_within(look, look->limit);

	if (tie->link && !tie->link->ops->is_quiet(tie->link))
		link_drop(&tie->link);
	pulse.export = tender->export;

	int error = find_address(tender, look->server)
			    ?: pulse_exchange(&view->address, tender->settings.guest, &tie->link,
					      &pulse, echo, &waiter);

	tie->error = error;
	pass_on_signal(look, &waiter);
	if (error)
		return error;
	tie->heard_at = clock_now();
	tie->clock = echo->clock;
	tie->number = echo->number;
	tie->is_drained = echo->flags & ECHO_DRAINED;
	view->boot = echo->boot;
	tie->run = echo->run;

	bool is_draining = echo->flags & ECHO_DRAINING;

	if (atomic_exchange(&view->is_draining, is_draining) != is_draining)
		tell(tender, look->server, view->state);
	return 0;
}

/* The server's clock has run at least as far as ours since we read it, so its `until` is early. */
static struct pulse promise(struct tender *tender, struct tie *tie)
{
	tie->promised = clock_now() + promise_length(tender);
	return (struct pulse){.run = tie->run,
			      .until = tie->clock + (tie->promised - tie->heard_at)};
}

/* A successor has ended the tenancy for us, and then the server answered after all. */
static int start_over(struct tender *tender, unsigned server, const struct echo *echo)
{
	if (!(echo->flags & (ECHO_RUNNING | ECHO_LINGERING)))
		tender->servers->views[server].tenancy = 0;
	tender->ties[server].error = -ECONNRESET;
	return -ECONNRESET;
}

/* A server that is silent gets no promise, or it could never be left. */
static int beat(const struct look *look)
{
	struct tender *tender = look->tender;
	struct tie *tie = &tender->ties[look->server];
	bool is_bound = tender->servers->is_bound;
	bool promises = is_bound && tender->servers->views[look->server].state == SERVER_UP &&
			clock_now() - tie->heard_at < CLOCK_MEMORY;
	int error = tender_meet(tender, look->server);

	tie->error = error;
	for (int turn = 0; !error && turn < 2; turn++, promises = true) {
		struct pulse pulse = promises ? promise(tender, tie) : (struct pulse){0};
		struct echo echo;

		pulse.key = tie->key;
		pulse.flags = tender->settings.is_steady ? PULSE_STEADY : 0;
		error = send_pulse(look, pulse, &echo);
		if (!error && (echo.flags & ECHO_ENDED))
			return start_over(tender, look->server, &echo);
		if (!error && (!is_bound || pulse.run == echo.run))
			break;
	}
	return error;
}

static bool none_is_up(const struct servers *servers)
{
	for (unsigned server = 0; server < servers->count; server++)
		if (servers->views[server].state == SERVER_UP)
			return false;
	return true;
}

/* It is taken back once it has ended our last tenancy, and has not been flapping. */
static bool has_returned(const struct look *look)
{
	struct tender *tender = look->tender;
	struct tie *tie = &tender->ties[look->server];
	struct pulse pulse = {.key = tie->key, .flags = tie->key ? PULSE_END : 0};
	struct echo echo;

	if (send_pulse(look, pulse, &echo)) {
		tie->since = 0;
		return false;
	}
	tie->since = tie->since ?: tie->heard_at;
	if (echo.flags & (ECHO_RUNNING | ECHO_LINGERING))
		return false;
	tie->key = 0;
	return tie->heard_at - tie->since >= tender->settings.failover ||
	       none_is_up(tender->servers);
}

/* Brings the server's state up to date, but does not leave it. The caller has taken the tie. */
static void examine(const struct look *look)
{
	struct tender *tender = look->tender;
	struct tie *tie = &tender->ties[look->server];
	uint64_t start = clock_now();

	if (tender->servers->views[look->server].state == SERVER_AWAY) {
		tie->due = start + beat_period(tender);
		if (!has_returned(look))
			return;
		tie->since = 0;
		set_state(tender, look->server, SERVER_UNHEARD);
	}

	int error = beat(look);

	if (error == -EINTR)
		return;
	tie->since = error ? tie->since ?: start : 0;
	tie->due = error ? clock_now() + RETRY_PAUSE : start + beat_period(tender);
	set_state(tender, look->server, error ? SERVER_SILENT : SERVER_UP);
}

static bool take_tie(struct tie *tie)
{
	return !atomic_exchange(&tie->is_taken, true);
}

/* A process keeps one connection, so that a server can have very many of them. */
static void give_tie(const struct tender *tender, struct tie *tie)
{
	if (!tender->settings.is_steady)
		link_drop(&tie->link);
	tie->is_taken = false;
}

static bool answers(const struct look *look, unsigned server)
{
	struct tender *tender = look->tender;

	if (take_tie(&tender->ties[server])) {
		examine(&(struct look){tender, server, look->limit, look->waiter});
		give_tie(tender, &tender->ties[server]);
	}
	return tender->servers->views[server].state == SERVER_UP;
}

/* Gives -ENOTCONN if none answers this time. */
static int find_successor(const struct look *look, unsigned *successor)
{
	struct tender *tender = look->tender;
	struct tie *tie = &tender->ties[look->server];
	unsigned count = tender->servers->count;

	for (unsigned tried = 0; tried < min(count - 1, (unsigned)SUCCESSORS_PER_TURN);) {
		*successor =
			servers_choice(tender->servers, tender->home, tie->next_choice % count);
		if (*successor != look->server && answers(look, *successor))
			return 0;
		tried += *successor != look->server;
		tie->next_choice++;
	}
	return -ENOTCONN;
}

static int ask_to_shun(const struct look *look, unsigned successor)
{
	struct tender *tender = look->tender;
	struct tie *tie = &tender->ties[look->server];
	struct waiter waiter = waiter_within(look, tender->settings.failover);
	struct request request = {
		.op = OP_SHUN,
		.site = site_at(successor, 0),
		.offset = tie->number,
		.length = clock_now() - tie->since,
		.epoch = tie->key,
	};
	int error = client_call(tender->client, &request, &(struct reply){0}, &waiter);

	pass_on_signal(look, &waiter);
	if (error && error != -EAGAIN)
		tie->next_choice++;
	return error;
}

/* Those that were tried in vain, and have been sent nothing, need not be waited for as well. */
static void pass_over_silent(struct tender *tender)
{
	for (unsigned server = 0; server < tender->servers->count; server++) {
		struct tie *tie = &tender->ties[server];

		if (tender->servers->views[server].state != SERVER_SILENT || !take_tie(tie))
			continue;
		if (tender->servers->views[server].state == SERVER_SILENT && !tie->promised)
			set_away(tender, server);
		tie->is_taken = false;
	}
}

static void leave_if_due(const struct look *look)
{
	struct tender *tender = look->tender;
	struct tie *tie = &tender->ties[look->server];
	uint64_t now = clock_now(), patience = tender->settings.patience;
	unsigned successor;

	if (!tender->servers->is_bound ||
	    tender->servers->views[look->server].state != SERVER_SILENT ||
	    now < max(tie->promised, tie->since + promise_length(tender)) + margin(tender) ||
	    atomic_exchange(&tender->is_leaving, true))
		return;

	bool may_leave =
		find_successor(look, &successor) == 0
			? !tie->promised || tie->is_drained || ask_to_shun(look, successor) == 0
			: patience && now - tie->since >= patience;

	if (may_leave) {
		tie->next_choice = 0;
		pass_over_silent(tender);
		set_away(tender, look->server);
	}
	tender->is_leaving = false;
}

static void tend(struct tender *tender, unsigned server, struct waiter *waiter)
{
	struct look look = {tender, server, pulse_limit(tender), waiter};
	struct tie *tie = &tender->ties[server];

	if (clock_now() < tie->due || !take_tie(tie))
		return;
	examine(&look);
	leave_if_due(&look);
	give_tie(tender, tie);
}

/* With no clock, only this would ever find that the home server takes work again. */
static void glance_home(struct tender *tender, struct waiter *waiter)
{
	struct look look = {tender, tender->home, GLANCE_LIMIT, waiter};
	struct tie *tie = &tender->ties[tender->home];
	struct echo echo;

	if (clock_now() < tie->glance_due || !take_tie(tie))
		return;
	if (tender->servers->views[tender->home].state == SERVER_AWAY)
		examine(&look);
	else
		send_pulse(&look, (struct pulse){0}, &echo);
	tie->glance_due =
		clock_now() + (tie->error ? tender->settings.failover : beat_period(tender));
	give_tie(tender, tie);
}

void tender_tend(struct tender *tender, unsigned server, struct waiter *waiter)
{
	const struct server_view *view = &tender->servers->views[server];

	if (tender->settings.is_steady) {
		if (view->state == SERVER_UNHEARD || !tender->ties[server].due)
			tend(tender, server, waiter);
	} else if (tender->servers->is_bound) {
		tend(tender, server, waiter);
		if (server != tender->home && !server_takes_work(tender->servers, tender->home))
			glance_home(tender, waiter);
	} else if (!view->tenancy && take_tie(&tender->ties[server])) {
		tender_meet(tender, server);
		tender->ties[server].is_taken = false;
	}
}

int tender_await(struct tender *tender, uint64_t site, struct waiter *waiter)
{
	const struct tender_settings *settings = &tender->settings;
	unsigned server = site_server(tender->servers, site);
	const struct tie *tie = &tender->ties[server];
	uint64_t start = clock_now(),
		 limit = min(settings->lease, settings->patience ?: UINT64_MAX);
	int error = 0;

	for (; !error; error = wait_for_time(RETRY_PAUSE, waiter)) {
		tender_tend(tender, server, waiter);
		if (site_has_rebooted(tender->servers, site))
			return -EIO;
		if (tender->servers->views[server].state == SERVER_UP)
			return 0;

		/* One that answers again needs `failover` to be taken back. */
		uint64_t end = min(tie->left_at ?: start, start) + limit;

		if (clock_now() >= (tie->error ? end : max(end, start + 2 * settings->failover)))
			return -EIO;
	}
	return error;
}

/* It has a link of its own, since another thread may have the tie for a long look. */
void tender_glance(struct tender *tender, unsigned server)
{
	struct server_view *view = &tender->servers->views[server];
	const struct pulse pulse = {.export = tender->export};
	struct echo echo;

	if (take_tie(&tender->ties[server])) {
		find_address(tender, server);
		tender->ties[server].is_taken = false;
	}
	if (view->address.length &&
	    pulse_once(&view->address, tender->settings.guest, &pulse, &echo, GLANCE_LIMIT) == 0)
		view->boot = echo.boot;
}

uint64_t tender_watch(struct tender *tender, unsigned server)
{
	tend(tender, server, NULL);

	uint64_t now = clock_now(), due = tender->ties[server].due;

	return min(max(due - min(due, now), RETRY_PAUSE), beat_period(tender));
}
