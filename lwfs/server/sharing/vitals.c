#include "lwfs/server/sharing/vitals.h"

#include <errno.h>

#include "lwfs/health.h"

#define LARGE (64 * KIB)
#define TIMED_PER_RENEWAL 4

/* A server that is shunned gets no requests, so after this long it is given another chance. */
#define EVIDENCE_LIFE (20 * NS_PER_SECOND)
#define EVIDENCE_LEAST 16
#define PROBES_CONSIDERED 6
#define USUAL_LEAST 4

static enum sign sign_of(const struct request *request, uint64_t *size)
{
	switch (request->op) {
	case OP_LOOKUP:
	case OP_GETATTR:
		return SIGN_LOOKUP;
	case OP_READ:
		*size = request->length;
		return *size >= LARGE ? SIGN_LARGE_READ : SIGN_SMALL_READ;
	case OP_WRITE:
		*size = request->data_length;
		return *size >= LARGE ? SIGN_LARGE_WRITE : SIGN_SMALL_WRITE;
	default:
		return SIGNS;
	}
}

struct timing vitals_begin(struct vitals *vitals, const struct request *request)
{
	struct timing timing = {0};

	timing.sign = sign_of(request, &timing.size);
	if (timing.sign < SIGNS && vitals->series[timing.sign].wanted > 0) {
		vitals->series[timing.sign].wanted--;
		timing.started = clock_now();
	}
	return timing;
}

void vitals_note(struct vitals *vitals, enum sign sign, uint64_t took, uint64_t now)
{
	struct series *series = &vitals->series[sign];
	unsigned slot = series->count++ % VITALS_KEPT;

	series->took[slot] = took;
	series->ended[slot] = now;
}

void vitals_end(struct vitals *vitals, const struct timing *timing, int error)
{
	if (error == -EIO || error == -ENOTCONN)
		vitals->failed_at[vitals->failures++ % VITALS_FAILURES] = clock_now();
	if (!timing->started || error)
		return;

	uint64_t now = clock_now(), took = now - timing->started;

	vitals_note(vitals, timing->sign,
		    timing->size >= LARGE ? took * (MIB / KIB) / (timing->size / KIB) : took, now);
}

void vitals_renew(struct vitals *vitals)
{
	for (int sign = 0; sign < SIGNS; sign++)
		vitals->series[sign].wanted = TIMED_PER_RENEWAL;
}

static int by_length(const void *first, const void *second)
{
	const uint64_t *a = first, *b = second;

	return (*a > *b) - (*a < *b);
}

/* The lower quartile: chance can only add to a time. */
static uint64_t typical(const struct series *series, unsigned most, unsigned least, uint64_t since)
{
	uint64_t times[VITALS_KEPT];
	unsigned noted = series->count, count = 0;

	for (unsigned back = 1; back <= most; back++) {
		unsigned slot = (noted - back) % VITALS_KEPT;

		if (series->ended[slot] > since)
			times[count++] = series->took[slot];
	}
	if (count < least)
		return 0;
	qsort(times, count, sizeof(*times), by_length);
	return times[count / 4];
}

void vitals_read(const struct vitals *vitals, uint64_t now, struct checkup *checkup)
{
	uint64_t since = now - min(now, EVIDENCE_LIFE);

	*checkup = (struct checkup){.ailments = AILMENT_FAILING};
	for (int sign = 0; sign < SIGNS; sign++) {
		const struct series *series = &vitals->series[sign];
		unsigned most = sign == SIGN_PROBE ? PROBES_CONSIDERED : VITALS_KEPT;

		checkup->lately[sign] =
			typical(series, most, min(most, (unsigned)EVIDENCE_LEAST), since);
		checkup->usually[sign] = typical(series, most, USUAL_LEAST, 0);
	}
	for (int i = 0; i < VITALS_FAILURES; i++)
		if (vitals->failed_at[i] <= since)
			checkup->ailments = 0;
}
