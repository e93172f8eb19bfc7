#include "bench/program/team.h"

#include "core/clock.h"
#include "core/random.h"

void team_join(struct team *team)
{
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &team->rank);
	MPI_Comm_size(MPI_COMM_WORLD, &team->size);
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &team->node);
}

void team_leave(struct team *team)
{
	MPI_Comm_free(&team->node);
	MPI_Finalize();
}

/*
 * A barrier that sleeps. MPI's own spins, which takes cores from the ranks still being timed. So
 * would many light sleepers: a node's ranks look about once a millisecond between them.
 */
static void wait_quietly(const struct team *team)
{
	MPI_Request barrier;
	int passed, ranks_on_node;

	MPI_Comm_size(team->node, &ranks_on_node);
	MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
	while (MPI_Test(&barrier, &passed, MPI_STATUS_IGNORE) == MPI_SUCCESS && !passed)
		clock_sleep(ranks_on_node * NS_PER_MS);
}

int team_agree(const struct team *team, int error, struct problem *problem)
{
	int first = error ? team->rank : team->size;

	MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	if (first == team->size)
		return 0;
	MPI_Bcast(&error, 1, MPI_INT, first, MPI_COMM_WORLD);
	MPI_Bcast(problem->text, sizeof(problem->text), MPI_CHAR, first, MPI_COMM_WORLD);
	return error;
}

uint64_t team_follow(uint64_t value)
{
	MPI_Bcast(&value, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	return value;
}

uint64_t team_new_seed(void)
{
	return team_follow(random_id());
}

uint64_t team_sum(uint64_t value)
{
	MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	return value;
}

int team_neighbour(const struct team *team)
{
	int rank_on_node, elsewhere;

	/* The first rank off the leader's node is one node further on, in blocks or round robin. */
	MPI_Comm_rank(team->node, &rank_on_node);
	elsewhere = rank_on_node == 0 && !team_leads(team) ? team->rank : team->size + 1;
	MPI_Allreduce(MPI_IN_PLACE, &elsewhere, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	return (team->rank + elsewhere) % team->size;
}

uint64_t team_start_clock(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
	return clock_now();
}

double team_stop_clock(const struct team *team, uint64_t started)
{
	uint64_t stopped = clock_now();
	uint64_t span;

	wait_quietly(team);
	MPI_Allreduce(MPI_IN_PLACE, &started, 1, MPI_UINT64_T, MPI_MIN, team->node);
	span = stopped - started;
	MPI_Allreduce(MPI_IN_PLACE, &span, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
	return (double)span / NS_PER_SECOND;
}
