#include "hadafs/server/store/departures.h"

#include <utlist.h>

void gates_init(struct gate gates[GATES])
{
	for (size_t i = 0; i < GATES; i++)
		gates[i] = (struct gate){.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
}

static struct gate *shut(struct gate gates[GATES], const struct departure *departure)
{
	struct gate *gate = &gates[departure->piece.file % GATES];

	pthread_rwlock_wrlock(&gate->lock);
	return gate;
}

void departure_begin(struct gate gates[GATES], struct departure *departure)
{
	struct gate *gate = shut(gates, departure);

	LL_PREPEND(gate->departures, departure);
	pthread_rwlock_unlock(&gate->lock);
}

void departure_freeze(struct gate gates[GATES], struct departure *departure)
{
	struct gate *gate = shut(gates, departure);

	departure->is_frozen = true;
	pthread_rwlock_unlock(&gate->lock);
}

void departure_end(struct gate gates[GATES], struct departure *departure)
{
	struct gate *gate = shut(gates, departure);

	for (struct departure **link = &gate->departures; *link; link = &(*link)->next) {
		if (*link == departure) {
			*link = departure->next;
			break;
		}
	}
	pthread_rwlock_unlock(&gate->lock);
}

struct departure *gate_enter(struct gate gates[GATES], struct piece_id piece)
{
	struct gate *gate = &gates[piece.file % GATES];
	struct departure *each;

	pthread_rwlock_rdlock(&gate->lock);
	LL_FOREACH(gate->departures, each)
	if (each->piece.file == piece.file && each->piece.part == piece.part)
		break;
	return each;
}

void gate_leave(struct gate gates[GATES], struct piece_id piece)
{
	pthread_rwlock_unlock(&gates[piece.file % GATES].lock);
}

void departure_note(struct departure *departure, uint64_t offset, uint64_t length)
{
	for (uint64_t chunk = offset / CHUNK_SIZE; chunk * CHUNK_SIZE < offset + length; chunk++)
		departure->written[chunk % CHUNK_CLASSES / 64] |= UINT64_C(1) << chunk % 64;
}
