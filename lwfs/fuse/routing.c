#include "lwfs/fuse/routing.h"

#include <errno.h>

#include "core/setup/log.h"
#include "core/setup/resolve.h"
#include "lwfs/client/status.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/moves.h"

struct watcher {
	struct routing *routing;
	atomic_bool has_thread;
};

struct routing {
	struct mount *mount;
	struct tender tender;
	struct watcher watchers[SERVERS_MAX];
};

static struct servers *servers_of(const struct mount *mount)
{
	return &mount->board->servers;
}

unsigned routing_pick(const struct mount *mount, const struct user *user)
{
	return placing_pick(&user->placing, servers_of(mount), mount->settings.home);
}

void routing_place(struct mount *mount, struct user *user)
{
	const struct mount_settings *settings = &mount->settings;

	if (!routing_tender(mount)->settings.are_bridges &&
	    placing_renew(&user->placing, &user->client, settings->servers, settings->home,
			  user->open_count) &&
	    user->open_count)
		moves_review(mount, MOVES_REGROUP);
}

bool routing_reaches(const struct mount *mount, uint64_t site)
{
	const struct servers *servers = servers_of(mount);
	unsigned server = site_server(servers, site);

	return server != NO_SERVER && servers->views[server].state == SERVER_UP &&
	       !site_has_rebooted(servers, site);
}

const struct host *routing_host(const struct mount *mount)
{
	unsigned server = servers_pick(servers_of(mount), mount->settings.home);

	return &mount->settings.servers->hosts[server == NO_SERVER ? mount->settings.home : server];
}

struct tender *routing_tender(const struct mount *mount)
{
	return &mount->routing->tender;
}

static void *watch(void *argument)
{
	struct watcher *watcher = argument;
	struct routing *routing = watcher->routing;
	unsigned server = (unsigned)(watcher - routing->watchers);
	const struct tie *tie = &routing->tender.ties[server];

	for (uint64_t run = tie->run; !routing->mount->is_ending;) {
		uint64_t pause = tender_watch(&routing->tender, server);

		/* It may have restarted between two pulses. */
		if (run != tie->run)
			moves_review(routing->mount, MOVES_CHECK_TOKENS);
		run = tie->run;
		clock_sleep(pause);
	}
	return NULL;
}

static int start_watching(struct routing *routing, unsigned server)
{
	struct watcher *watcher = &routing->watchers[server];

	if (atomic_exchange(&watcher->has_thread, true))
		return 0;
	watcher->routing = routing;

	int error = thread_start(watch, watcher);

	watcher->has_thread = !error;
	return error;
}

static void log_silence(const struct host *host, int error)
{
	struct problem problem;

	if (error == -ECONNRESET) { /* it has spoken the protocol before */
		log_warning("%s hung up; it may be restarting", host_label(host).text);
	} else if (error == -ENOENT) {
		log_warning("%s no longer serves this export", host_label(host).text);
	} else {
		explain_dial_failure(host, error, 0, &problem);
		log_warning("%s", problem.text);
	}
}

static void log_change(const struct mount *mount, unsigned server, enum server_state former,
		       int error)
{
	const struct server_view *view = &servers_of(mount)->views[server];
	const struct host *host = &mount->settings.servers->hosts[server];
	enum server_state state = view->state;
	struct host_label label = host_label(host);

	if (state == former)
		log_info("%s %s", label.text,
			 view->is_draining ? "is draining" : "takes work again");
	else if (state == SERVER_SILENT)
		log_silence(host, error);
	else if (state == SERVER_AWAY && servers_pick(servers_of(mount), 0) == NO_SERVER)
		log_error("gave up on %s; calls fail until a server answers", label.text);
	else if (state == SERVER_AWAY)
		log_warning("left %s; now using %s", label.text,
			    host_label(routing_host(mount)).text);
	else if (former != SERVER_UNHEARD)
		log_info("%s answers again", label.text);
}

static void hear_change(struct tender *tender, unsigned server, enum server_state former, int error)
{
	struct routing *routing = container_of(tender, struct routing, tender);
	enum server_state state = tender->servers->views[server].state;

	log_change(routing->mount, server, former, error);
	if (start_watching(routing, server))
		log_error("can't start a thread to watch a server");
	if (state != SERVER_SILENT)
		moves_review(routing->mount, state == former ? MOVES_REGROUP : MOVES_CHECK_TOKENS);
}

static int resolve(struct tender *tender, unsigned server, struct address *address)
{
	const struct mount *mount = container_of(tender, struct routing, tender)->mount;

	return host_resolve(&mount->settings.servers->hosts[server], address, NULL);
}

int routing_create(struct mount *mount)
{
	const struct mount_settings *settings = &mount->settings;
	struct routing *routing = mount->routing = calloc(1, sizeof(*routing));
	struct servers *servers = servers_of(mount);
	const struct tender_settings tending = {
		.export = settings->export,
		.failover = settings->failover * NS_PER_SECOND,
		.patience = settings->patience * NS_PER_SECOND,
		.lease = settings->lease * NS_PER_SECOND,
		.are_bridges = strcmp(settings->type, "hadafs") == 0,
		.is_steady = true,
		.resolve = resolve,
		.on_change = hear_change,
	};

	if (!routing)
		return -ENOMEM;
	routing->mount = mount;
	servers->count = (uint32_t)settings->servers->count;
	servers->spread = settings->spread;
	servers->views[settings->answered].address = settings->address;
	tender_start(&routing->tender, &tending, servers, NULL, settings->home);
	return 0;
}

int routing_start(struct mount *mount, struct client *own)
{
	const struct mount_settings *settings = &mount->settings;
	struct routing *routing = mount->routing;

	routing->tender.client = own;

	/* The probe has tried these. */
	for (unsigned step = 0, server; (server = servers_choice(servers_of(mount), settings->home,
								 step)) != settings->answered;
	     step++)
		tender_pass_over(&routing->tender, server, -ENOTCONN);
	return start_watching(routing, settings->answered);
}
