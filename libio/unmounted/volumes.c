#include "libio/unmounted/volumes.h"

#include <sodium.h>
#include <sys/auxv.h>

#define TELLING_LIMIT (2 * NS_PER_SECOND)

/* The kernel gives out the minor numbers of its own such devices from the bottom. */
#define FIRST_MINOR 0xffff0

bool has_volumes;
struct volume volumes[VOLUMES_MAX];
unsigned volume_count;

static struct config config;

static bool is_mount_point(const char *path)
{
	struct statx status;

	return kernel_glance(AT_FDCWD, path, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* A mount path need not exist, and nor need its parent. */
static char *without_links(const char *path)
{
	char known[PATH_MAX], resolved[PATH_MAX];
	char *result;

	snprintf(known, sizeof(known), "%s", path);
	while (!realpath(known, resolved)) {
		char *slash = strrchr(known, '/');

		if (!slash || slash == known)
			return strdup(path);
		*slash = '\0';
	}
	return asprintf(&result, "%s%s", resolved, path + strlen(known)) < 0 ? NULL : result;
}

static void add_volume(const struct service_config *service)
{
	static const uint8_t no_key[crypto_shorthash_KEYBYTES];
	struct volume *volume = &volumes[volume_count];

	if (!service->mount || !service->servers.count || is_mount_point(service->mount))
		return;
	*volume = (struct volume){
		.number = volume_count,
		.service = service,
		.path = without_links(service->mount),
		.opening = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!volume->path)
		return;
	volume->length = strlen(volume->path);
	crypto_shorthash((uint8_t *)&volume->mark, (uint8_t *)volume->path, volume->length, no_key);
	volume_count++;
}

void volumes_start(void)
{
	const char *named = getenv("SPILLWAY_CONF");
	const char *path = named && *named ? named : CONFIG_DEFAULT_PATH;
	struct statx status;

	/* Reading a pipe would take the config from the program that it was meant for. */
	if (getauxval(AT_SECURE) || kernel_glance(AT_FDCWD, path, &status) ||
	    !S_ISREG(status.stx_mode) || config_load(path, false, &config, NULL))
		return;
	if (config_mounts_nothing(&config)) {
		add_volume(lwfs_service(&config));
		add_volume(hadafs_service(&config));
	}
	has_volumes = volume_count;
	if (!has_volumes) {
		config_free(&config);
		return;
	}
	spin_set_limit(config.cluster.spin_us * NS_PER_US);
	if (*path != '/') /* a child may start in another directory */
		setenv("SPILLWAY_CONF", config.path, true);
}

static void bridge_free(struct bridge *bridge)
{
	if (bridge)
		bridge_close(bridge);
	pages_free(bridge, sizeof(*bridge));
}

void volumes_forget(void)
{
	FOR_EACH_VOLUME(volume) {
		volume->opening = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
		bridge_free(atomic_exchange(&volume->bridge, NULL));
	}
}

struct volume *volume_marked(uint64_t mark)
{
	FOR_EACH_VOLUME(volume)
		if (volume->mark == mark)
			return volume;
	return NULL;
}

dev_t volume_device(const struct volume *volume)
{
	return makedev(0, FIRST_MINOR + volume->number);
}

void visit_begin(struct visit *visit)
{
	*visit = (struct visit){.saved_errno = errno, .is_at_home = call_is_in_own_process()};
	call_begin(&visit->call);
}

void visit_end(struct visit *visit)
{
	for (size_t i = 0; i < VOLUMES_MAX; i++)
		bridge_free(visit->passing[i]);
	call_end(&visit->call);
	errno = visit->saved_errno;
}

/* Not by write, since stderr may be on that very volume. */
static void complain(struct volume *volume, const struct problem *problem)
{
	const char *texts[] = {"libio: ", volume->path, ": ", problem->text, "\n"};
	struct iovec parts[ARRAY_SIZE(texts)];

	if (atomic_exchange(&volume->has_complained, true))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		parts[i] = (struct iovec){(void *)texts[i], strlen(texts[i])};
	KERNEL(writev, STDERR_FILENO, parts, ARRAY_SIZE(parts));
}

static struct bridge *bridge_new(struct volume *volume)
{
	struct bridge *bridge = pages_alloc(sizeof(*bridge));
	bool is_lwfs = volume->service == lwfs_service(&config);
	struct problem problem = {"out of memory"};

	if (bridge && (is_lwfs ? bridge_open_lwfs : bridge_open)(bridge, &config, &problem) == 0)
		return bridge;
	pages_free(bridge, sizeof(*bridge));
	complain(volume, &problem);
	return NULL;
}

struct bridge *visit_bridge(struct visit *visit, struct volume *volume)
{
	struct bridge **passing = &visit->passing[volume->number];

	/* Under a signal handler, the interrupted call keeps the bridge from being closed. */
	if (visit->is_at_home && call_is_under_way() && volume->bridge)
		return volume->bridge;
	if (!visit_is_ordinary(visit))
		return *passing = *passing ?: bridge_new(volume);

	LOCKED(&volume->opening);
	if (!volume->bridge) {
		volume->uid = geteuid();
		volume->gid = getegid();
		volume->bridge = bridge_new(volume);
	}
	return volume->bridge;
}

/* No ticket can say what setfsuid does, and no wrapper sees a raw setuid. */
static bool has_other_rights(const struct volume *volume, const struct bridge *bridge)
{
	bool is_shared = bridge == volume->bridge;

	return (uid_t)syscall(SYS_setfsuid, -1) != (is_shared ? volume->uid : geteuid()) ||
	       (gid_t)syscall(SYS_setfsgid, -1) != (is_shared ? volume->gid : getegid());
}

int visit_ask(struct visit *visit, struct volume *volume, const struct request *request,
	      struct reply *reply)
{
	struct bridge *bridge = visit_bridge(visit, volume);

	if (bridge && !op_takes_token(request->op) && has_other_rights(volume, bridge))
		return -EPERM;
	return bridge ? bridge_call(bridge, request, reply ?: &(struct reply){0}) : -EIO;
}

void visit_tell(struct visit *visit, struct volume *volume, const struct request *request,
		bool surely)
{
	struct bridge *bridge = visit_bridge(visit, volume);
	struct waiter waiter = waiter_for(TELLING_LIMIT);

	if (bridge && (surely || client_tell(&bridge->client, request, &waiter)))
		client_call(&bridge->client, request, &(struct reply){0}, &waiter);
}

void visit_close(struct visit *visit, struct volume *volume, uint64_t token, uint64_t site,
		 bool surely)
{
	struct request request = {.op = OP_CLOSE, .token = token, .site = site};

	if (token)
		visit_tell(visit, volume, &request, surely);
}
