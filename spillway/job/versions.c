/* Settling which version of each image a job gets. */
#include <errno.h>

#include "core/setup/issuer.h"
#include "core/setup/nearest.h"
#include "rofs/client.h"
#include "spillway/job/images.h"

static int identity_of(const struct config *config, const struct credential *user,
		       struct identity *identity, struct problem *problem)
{
	if (user->uid == geteuid())
		return identity_of_self(config, identity, problem);
	identity->kind = IDENTITY_USER;
	return ticket_of_user(&config->cluster, user, &identity->ticket, problem);
}

static int pin_image(struct client *client, struct label *label, struct problem *problem)
{
	json_auto_t *reply = NULL;
	struct image image;
	int error = rofs_call(
		client, json_pack("{s:s, s:s}", "op", "find", "label", label_text(label).text),
		&reply, problem);

	if (error)
		return error;
	if (!image_from_json(json_object_get(reply, "record"), &image))
		return client_explain(client, -EPROTO, problem);
	if (image.type == IMAGE_RAW)
		return problem_set(problem, -EINVAL, "%s is a raw disk, which can't be mounted",
				   label_text(&image.label).text);
	*label = image.label;
	return 0;
}

int images_pin(const struct config *config, const struct credential *user, struct plan *plan,
	       struct problem *problem)
{
	const struct hostlist *servers = &config->rofs.service.servers;
	AUTO_CLIENT struct client client = {0};
	struct identity identity;

	if (!plan->image_count)
		return 0;

	int error =
		identity_of(config, user, &identity, problem)
			?: client_open_any(&client, servers,
					   server_by_number(servers->count, config->cluster.node),
					   &identity, problem);

	for (size_t i = 0; !error && i < plan->image_count; i++)
		error = pin_image(&client, &plan->images[i], problem);
	return error;
}
