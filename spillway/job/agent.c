/* Sessions with HADAFS, and who they are for. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>

#include "core/setup/issuer.h"
#include "spillway/job/record.h"

#define LISTING_SIZE (64 * KIB)

static int check_vouching(const struct cluster_config *cluster, struct problem *problem)
{
	struct problem cause;
	struct ticket ticket;

	if (!ticket_of_self(cluster, &ticket, &cause))
		return 0;
	return problem_set(problem, -ENOKEY, "cannot act for user %u: %s", cluster->acts_for->uid,
			   cause.text);
}

int agent_open(struct agent *agent, const struct config *config,
	       const struct credential *credential, struct problem *problem)
{
	agent_close(agent);
	agent->config = config;
	agent->acting = *config;
	agent->bridge = (struct bridge){0};
	if (credential) {
		agent->credential = *credential;
		agent->acting.cluster.acts_for = &agent->credential;
	}

	int error = credential ? check_vouching(&agent->acting.cluster, problem) : 0;

	error = error ?: bridge_open(&agent->bridge, &agent->acting, problem);

	agent->is_open = !error;
	return error == -ENOENT ? -ENOKEY : error;
}

void agent_close(struct agent *agent)
{
	if (agent->is_open)
		bridge_close(&agent->bridge);
	agent->is_open = false;
}

void credential_of_user(uid_t uid, gid_t gid, struct credential *credential)
{
	const struct passwd *user = getpwuid(uid);
	int count = user ? CREDENTIAL_GROUPS_MAX : 0;

	*credential = (struct credential){.uid = uid, .gid = gid};
	if (user)
		getgrouplist(user->pw_name, gid, credential->groups, &count);
	credential->group_count = (uint32_t)min(count, CREDENTIAL_GROUPS_MAX);
}

const struct credential *job_user(const struct job *job, struct credential *room)
{
	if (job->facts.uid == geteuid())
		return NULL;
	credential_of_user(job->facts.uid, job->facts.gid, room);
	return room;
}

int agent_look_up(struct agent *agent, const char *path, struct attr *attr)
{
	struct request request = {OP_LOOKUP, .file.path = "", .name = path};
	struct reply reply = {0};
	int error = bridge_call(&agent->bridge, &request, &reply);

	*attr = reply.attr;
	return error;
}

static int list_open(struct agent *agent, const struct reply *opened, entry_visitor *visit,
		     void *context)
{
	struct request request = {OP_READDIR, READDIR_ATTRS, .token = opened->token,
				  .site = opened->site, .length = LISTING_SIZE};
	AUTO_FREE void *room = malloc(LISTING_SIZE);

	for (;;) {
		struct reply reply = {.data = room};
		int error = room ? bridge_call(&agent->bridge, &request, &reply) : -ENOMEM;
		struct wire entries = wire_over(room, reply.data_length);

		for (struct entry entry; !error && wire_left(&entries);) {
			if (entry_get(&entries, &entry))
				return -EPROTO;
			request.offset = entry.cookie;
			if (strcmp(entry.name, ".") != 0 && strcmp(entry.name, "..") != 0)
				error = visit(context, &entry);
		}
		if (error || !reply.data_length)
			return error;
	}
}

int agent_list(struct agent *agent, struct file_id directory, entry_visitor *visit, void *context)
{
	struct request request = {OP_OPEN, OPEN_READ | OPEN_DIRECTORY, .file.id = directory};
	struct reply opened = {0};
	int error = bridge_call(&agent->bridge, &request, &opened);

	if (error)
		return error;
	error = list_open(agent, &opened, visit, context);
	bridge_call(&agent->bridge,
		    &(struct request){OP_CLOSE, .token = opened.token, .site = opened.site},
		    &(struct reply){0});
	return error;
}
