/* New versions: built from a directory, or sent by an administrator. */
#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/setup/log.h"
#include "core/setup/setting.h"
#include "rofs/server/allowance.h"
#include "rofs/server/bytes.h"
#include "rofs/server/extents.h"
#include "rofs/server/pack.h"
#include "rofs/server/peers.h"
#include "rofs/server/source.h"

#define TRACE_PATIENCE (30 * NS_PER_SECOND)

static int describe(struct visit *visit, struct image *image)
{
	const char *label;

	*image = (struct image){.owner = visit->who.uid, .source_group = AUDIENCE_NOBODY};
	if (json_unpack((json_t *)visit->request, "{s:s, s:I}", "label", &label, "audience",
			&image->audience) ||
	    !audience_is_valid(image->audience))
		return visit_malformed(visit);
	peers_await_news(visit->server);
	return label_parse(label, &image->label, &visit->problem)
		       ?: store_may_add(visit->server->store, image, visit_is_administrator(visit),
					&visit->problem);
}

/* If the caller leaves from here on, the servers finish the work among themselves. */
static int release(struct visit *visit, struct image *image, struct draft *draft)
{
	struct server *server = visit->server;
	int error = store_add(server->store, image, visit_is_administrator(visit), draft,
			      &visit->problem);

	if (error)
		return error;
	log_info("user %u added %s", visit->who.uid, label_text(&image->label).text);
	warn_of_closed_files(visit, image);
	error = peers_spread(visit, image->id);
	if (error) {
		peers_wake(server);
		return error;
	}
	image->state = IMAGE_PUBLISHED;
	return json_object_set_new(visit->reply, "record", image_to_json(image));
}

struct build {
	struct policy policy;
	struct credential as;
	char asked[PATH_MAX];
	struct berth berth;
	uint64_t room;
	struct tree tree;
	struct image image;
};

static void build_end(struct build *build)
{
	berth_leave(&build->berth);
	close_at_exit(&build->tree.directory);
	order_free(&build->tree.order);
	if (build->tree.priorities)
		fclose(build->tree.priorities);
}

/* The bytes of a trace follow the request, even if there are none. */
static int read_request(struct visit *visit, struct build *build)
{
	AUTO_FREE char *trace = NULL;
	struct problem cause;
	struct channel roomy = {visit->channel.link, TRACE_PATIENCE, ORDER_MAX_SIZE};
	size_t size;
	int error = berth_take(visit, &build->berth);

	if (error)
		return channel_skip_bytes(&roomy) ?: error;
	if (channel_receive_bytes(&roomy, &trace, &size) ||
	    json_get_hex(visit->request, "directory", build->asked, PATH_MAX - 1) < 0)
		return visit_malformed(visit);
	if (order_parse(trace, size, &build->tree.order, &cause))
		return problem_set(&visit->problem, -EINVAL, "cannot use the trace: %s",
				   cause.text);
	build->tree.is_quick = json_get_flag(visit->request, "quick");
	build->tree.priorities = fdopen(memfd_create("priorities", MFD_CLOEXEC), "w");
	return build->tree.priorities ? 0 : -ENOMEM;
}

static int choose_rights(struct visit *visit, struct build *build)
{
	uid_t own = visit->server->self.uid;

	if (own != 0 && visit->who.uid != own)
		return problem_set(
			&visit->problem, -EACCES,
			"rofsd builds only for user %u, who started it; start it as root", own);
	build->as = visit->who;
	if (build->policy.root_squash)
		credential_squash_root(&build->as);
	return 0;
}

static int find_top(struct visit *visit, struct build *build)
{
	return source_find(visit, build->policy.sources.text, build->asked, &build->tree);
}

static int survey(struct visit *visit, struct build *build)
{
	int error = tree_survey(visit, &build->tree, &build->image);

	return !error && fflush(build->tree.priorities) ? -ENOMEM : error;
}

static int as_user(struct visit *visit, struct build *build,
		   int (*step)(struct visit *visit, struct build *build))
{
	bool is_root = visit->server->self.uid == 0;
	int error = is_root ? credential_assume(&build->as) : 0;

	if (error)
		problem_set(&visit->problem, 0, "rofsd cannot act as user %u: %s", build->as.uid,
			    strerror(-error));
	error = error ?: step(visit, build);
	if (is_root && credential_assume(&visit->server->self))
		abort();
	return error;
}

static int comment(struct visit *visit, const struct tree *tree)
{
	uint64_t traced = HASH_COUNT(tree->order);

	if (traced && !tree->ordered)
		return problem_set(&visit->problem, -EINVAL,
				   "none of the trace's files is in %s; trace an image of that "
				   "directory",
				   tree->top);
	if (traced > tree->ordered)
		visit_warn(visit, "%" PRIu64 " of the trace's %" PRIu64 " files are not in %s",
			   traced - tree->ordered, traced, tree->top);
	if (tree->with_acl.count)
		visit_warn(visit, "an image keeps no ACLs; %lld will be lost, such as that of %s",
			   tree->with_acl.count, tree->with_acl.example);
	return 0;
}

static int measure(struct visit *visit, const struct draft *draft, struct image *image)
{
	struct stat status;
	int error = fstat(draft->file, &status) ? -errno
						: digest_file(visit, draft->file, image->digest);

	if (error)
		return problem_set(&visit->problem, error, "cannot read %s: %s", draft->path.text,
				   strerror(-error));
	image->size = status.st_size;
	return 0;
}

int on_build(struct visit *visit)
{
	__attribute__((cleanup(build_end))) struct build build = {
		.policy = server_policy(visit->server),
		.tree.directory = -1,
	};
	AUTO_DRAFT struct draft draft = {.file = -1};
	int error = read_request(visit, &build);

	error = error ?: describe(visit, &build.image);
	error = error ?: choose_rights(visit, &build);
	error = error ?: allowance_left(visit, &build.room);
	error = error ?: as_user(visit, &build, find_top);
	error = error ?: source_confine(visit, build.policy.sources.text, &build.tree);
	error = error ?: as_user(visit, &build, survey);
	error = error ?: comment(visit, &build.tree);
	error = error ?: draft_start(visit->server->store, &draft, &visit->problem);
	error = error ?: pack(visit, &build.tree, &build.as, build.room, &draft);
	error = error ?: measure(visit, &draft, &build.image);
	error = error ?: allowance_left(visit, &build.room); /* another build may have ended */
	if (error)
		return error;
	if ((uint64_t)build.image.size > build.room)
		return allowance_exceeded(visit);
	extents_find(draft.path.text, build.tree.order, &build.image);
	return release(visit, &build.image, &draft);
}

/* A first reply asks for the bytes. After them comes a message with the sender's digest. */
int on_publish(struct visit *visit)
{
	int type = setting_find_word(image_type_names, json_get_text(visit->request, "type") ?: "");
	AUTO_DRAFT struct draft draft = {.file = -1};
	json_auto_t *seal = NULL;
	struct image image;

	if (!visit_is_administrator(visit))
		return problem_set(
			&visit->problem, -EPERM,
			"only an administrator may publish a ready image; use 'rofs build'");
	int error = type < 0 ? visit_malformed(visit) : describe(visit, &image);

	error = error ?: draft_start(visit->server->store, &draft, &visit->problem);
	error = error ?: message_send(&visit->channel, json_object());
	if (error)
		return error;
	error = receive_bytes(visit->server, &visit->channel, NULL, &draft, &image,
			      &visit->problem);
	if (message_receive(&visit->channel, &seal) || error)
		return error ?: visit_malformed(visit);
	if (!image.size || image.size % IMAGE_BLOCK_SIZE ||
	    strcmp(json_get_text(seal, "digest") ?: "", image.digest) != 0)
		return problem_set(&visit->problem, -EBADMSG, "the image came damaged; try again");
	image.type = (enum image_type)type;
	if (image.type == IMAGE_SQUASHFS)
		extents_find(draft.path.text, NULL, &image);
	return release(visit, &image, &draft);
}
