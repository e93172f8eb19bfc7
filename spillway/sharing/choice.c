#include "spillway/sharing/choice.h"

#include <errno.h>

int choose_forwarders(UNUSED struct decree *decree, UNUSED const struct applicant *applicant,
		      UNUSED struct server_set *chosen, struct problem *reason)
{
	return problem_set(reason, -EOPNOTSUPP,
			   "the servers keep no records of jobs; name the forwarders");
}
