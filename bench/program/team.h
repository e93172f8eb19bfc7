/* The ranks of one run: how they start a clock, stop it, and fail together. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/problem.h"

struct team {
	int rank;
	int size;
	MPI_Comm node; /* the ranks that share this one's machine, and so its clock */
};

static inline bool team_leads(const struct team *team)
{
	return team->rank == 0;
}

/* Every rank must make each of the calls below. */

void team_join(struct team *team);
void team_leave(struct team *team);

/* Gives every rank the error and the problem of the lowest rank that has one, or 0. */
int team_agree(const struct team *team, int error, struct problem *problem);

/* Gives every rank the leader's `value`. */
uint64_t team_follow(uint64_t value);

/* Gives every rank the same number, and each run another. */
uint64_t team_new_seed(void);

uint64_t team_sum(uint64_t value);

/* A rank on another node if there is one, else the next. No two ranks have the same neighbour. */
int team_neighbour(const struct team *team);

/* Waits for everyone, and returns the time to give to team_stop_clock(). */
uint64_t team_start_clock(void);

/* The seconds from the first rank's start to the last rank's stop. */
double team_stop_clock(const struct team *team, uint64_t started);
