/* The throttle's work for each request. */
#include <sys/timerfd.h>
#include <utlist.h>

#include "core/link.h"
#include "lwfs/server/sharing/flows.h"
#include "lwfs/upkeep.h"

/* Requests that wait for tokens wake together, so that a high limit costs few wake-ups. */
#define NAP_LEAST (2 * NS_PER_MS)

/* How soon it notices that nobody waits for a parked request any longer. */
#define SWEEP_PERIOD (20 * NS_PER_MS)

/* The same for a client that has only hung up, which takes a system call to see. */
#define HANG_UP_PERIOD NS_PER_SECOND

/* A borrower gives up after twice this. With no quota, it comes the usual way. */
#define LOAN_WAIT_MOST (250 * NS_PER_MS)
#define QUOTA_SPAN (25 * NS_PER_MS)
#define QUOTA_LEAST (64 * KIB)
#define QUOTA_MOST (16 * MIB)

static enum lane lane_of(const struct request *request)
{
	switch (request->op) {
	case OP_READ:
	case OP_COPY:
		return LANE_DATA;
	case OP_WRITE:
	case OP_WRITE_STAGED:
	case OP_APPEND:
		return request->data_length ? LANE_DATA : LANE_FREE;
	case OP_BORROW:
		return request->flags & BORROW_QUOTA ? LANE_DATA : LANE_FREE;
	case OP_LOCK:
	case OP_FLOCK:
		return request->lock.type == LOCK_TYPE_NONE ? LANE_FREE : LANE_METADATA;
	case OP_LOOKUP ... OP_REMOVEXATTR:
	case OP_OPEN:
	case OP_CREATE:
	case OP_FSYNC ... OP_SEEK:
	case OP_TEST_LOCK:
		return LANE_METADATA;
	default:
		return LANE_FREE;
	}
}

/* A copy reads each byte and writes it. */
static uint64_t bytes_of(const struct request *request)
{
	if (request->op == OP_COPY)
		return 2 * min(request->length, (uint64_t)IO_MAX);
	return request->op == OP_READ ? request->length : request->data_length;
}

static void spend(struct limit *limit, double cost)
{
	if (!limit)
		return;
	bucket_charge(&limit->bucket, cost);
	limit->used += cost;
}

static void charge(struct flow *flow, double bytes, double requests)
{
	for (int i = 0; i < SUBJECTS; i++) {
		spend(flow->bandwidth[i], bytes);
		spend(flow->ops[i], requests);
	}
	bucket_charge(&flow->share, bytes + requests * REQUEST_WORK);
}

static uint64_t await_limit(struct flow *flow, struct limit *limit, uint64_t now)
{
	uint64_t delay = limit ? bucket_delay(&limit->bucket, now) : 0;

	if (limit)
		limit->used_at = now;
	if (delay)
		limit->was_awaited = flow->record.is_limited = true;
	return delay;
}

/* Returns 0 if a request may run, and else how long to wait before asking again. */
static uint64_t delay_for(struct throttle *throttle, struct flow *flow, enum lane lane,
			  uint64_t now)
{
	uint64_t delay = bucket_delay(&flow->share, now);

	flow->record.was_held |= delay > 0;
	for (int i = 0; i < SUBJECTS; i++) {
		delay = max(delay, await_limit(flow, flow->ops[i], now));
		if (lane == LANE_DATA)
			delay = max(delay, await_limit(flow, flow->bandwidth[i], now));
	}
	if (delay)
		return max(delay, NAP_LEAST);

	/* Set before the second look, so that a request that ends in between is sure to see it. */
	if (throttle->running[lane] >= throttle->lane_width)
		throttle->is_crowded[lane] = true;
	return throttle->running[lane] >= throttle->lane_width ? SWEEP_PERIOD : 0;
}

/* Calls on a lent descriptor can't be counted, so a limit on requests allows no loan. */
static uint64_t quota_of(const struct flow *flow)
{
	double rate = flow->share.rate;

	for (int i = 0; i < SUBJECTS; i++) {
		const struct limit *limit = flow->bandwidth[i];

		if (flow->ops[i])
			return 0;
		if (limit && (rate == 0 || limit->bucket.rate < rate))
			rate = limit->bucket.rate;
	}
	if (rate == 0)
		return QUOTA_UNLIMITED;
	return min(max((size_t)(rate * seconds_of(QUOTA_SPAN)), QUOTA_LEAST), QUOTA_MOST);
}

/* Returns what it has been charged for. */
static uint64_t prepaid(const struct passage *passage)
{
	return passage->bytes == QUOTA_UNLIMITED ? 0 : passage->bytes;
}

static void enter(struct throttle *throttle, struct passage *passage)
{
	passage->is_admitted = true;
	throttle->running[passage->lane]++;
	passage->flow->running++;
}

static void pay_and_enter(struct throttle *throttle, struct passage *passage)
{
	if (passage->is_loan)
		passage->bytes = quota_of(passage->flow);
	passage->is_paid = !passage->is_loan;
	charge(passage->flow, (double)prepaid(passage), passage->is_paid);
	enter(throttle, passage);
}

/* Any client can call a request upkeep, so a limit lets only so many of those pass. */
static bool spare_upkeep(struct throttle *throttle, struct flow *flow)
{
	LOCKED(&throttle->mutex);
	uint64_t now = clock_now();

	for (int i = 0; i < SUBJECTS; i++)
		if (flow->ops[i] && bucket_delay(&flow->ops[i]->upkeep, now))
			return false;
	for (int i = 0; i < SUBJECTS; i++)
		if (flow->ops[i])
			bucket_charge(&flow->ops[i]->upkeep, 1);
	return true;
}

bool throttle_admit(struct throttle *throttle, struct passage *passage, struct request *request)
{
	struct flow *flow = passage->flow;
	bool is_restrained = flow->is_restrained;

	if (request->op == OP_COPY && is_restrained)
		request->length = min(request->length, (uint64_t)IO_MAX);
	if (passage->is_admitted)
		return true;

	bool is_spared =
		request_is_upkeep(request) && (!is_restrained || spare_upkeep(throttle, flow));
	enum lane lane = passage->lane = is_spared ? LANE_FREE : lane_of(request);

	passage->is_loan = request->op == OP_BORROW;
	passage->had = request->epoch;
	passage->bytes = lane != LANE_DATA  ? 0
			 : passage->is_loan ? QUOTA_UNLIMITED
					    : bytes_of(request);
	if (lane == LANE_FREE)
		return true;
	if (throttle->is_crowded[lane])
		return false;
	if (!is_restrained && throttle->running[lane] < throttle->lane_width) {
		enter(throttle, passage);
		return true;
	}

	LOCKED(&throttle->mutex);
	if (delay_for(throttle, flow, lane, clock_now()))
		return false;
	pay_and_enter(throttle, passage);
	return true;
}

/* Returns what is still to pay. A borrower gets back no more than was paid for its job's quotas. */
static double settle_loan(const struct passage *passage)
{
	struct flow *flow = passage->flow;

	if (!passage->has_succeeded)
		return -(double)prepaid(passage);

	uint64_t had = passage->had == QUOTA_UNLIMITED ? 0 : min(passage->had, flow->lent);

	flow->lent += prepaid(passage) - had;
	return passage->had == QUOTA_UNLIMITED ? 0 : (double)passage->moved - (double)had;
}

void throttle_settle(struct throttle *throttle, struct passage *passage)
{
	struct flow *flow = passage->flow;
	bool is_refunded = passage->was_dropped && passage->is_paid;
	bool makes_room = false;

	if (passage->is_admitted) {
		throttle->running[passage->lane]--;
		flow->running--;
		makes_room = throttle->is_crowded[passage->lane];
		atomic_fetch_add_explicit(&flow->requests, 1, memory_order_relaxed);
		atomic_fetch_add_explicit(&flow->work, REQUEST_WORK + passage->moved,
					  memory_order_relaxed);
	}
	if (makes_room || is_refunded ||
	    ((passage->is_loan || passage->moved != passage->bytes) && flow->is_restrained)) {
		LOCKED(&throttle->mutex);
		double unpaid = passage->is_loan ? settle_loan(passage)
						 : (double)passage->moved - (double)passage->bytes;

		charge(flow, unpaid, is_refunded ? -1 : 0);
		if (makes_room || is_refunded || unpaid < 0)
			throttle_wake(throttle, clock_now());
	}
	*passage = (struct passage){.flow = flow, .is_abandoned = passage->is_abandoned};
}

void throttle_wake(struct throttle *throttle, uint64_t when)
{
	struct itimerspec setting = {.it_value = clock_timespec(when)};

	if (!throttle->waiting || (throttle->alarm_at && throttle->alarm_at <= when))
		return;
	throttle->alarm_at = when;
	timerfd_settime(throttle->alarm, TFD_TIMER_ABSTIME, &setting, NULL);
}

void throttle_park(struct throttle *throttle, struct passage *passage)
{
	struct flow *flow = passage->flow;

	LOCKED(&throttle->mutex);
	uint64_t now = passage->held_since = passage->looked_at = clock_now();

	throttle->delayed++;
	if (!flow_has_parked(flow))
		DL_APPEND(throttle->waiting, flow);
	DL_APPEND(flow->parked[passage->lane], passage);
	throttle_wake(throttle,
		      now + min(delay_for(throttle, flow, passage->lane, now), SWEEP_PERIOD));
}

/* Its flow goes to the back of the queue. Another may be due as well, so the alarm rings again. */
static struct passage *unpark(struct throttle *throttle, struct passage *passage, uint64_t now)
{
	struct flow *flow = passage->flow;

	DL_DELETE(flow->parked[passage->lane], passage);
	DL_DELETE(throttle->waiting, flow);
	if (flow_has_parked(flow))
		DL_APPEND(throttle->waiting, flow);
	flow->favoured = passage->lane == LANE_DATA ? LANE_METADATA : LANE_DATA;
	throttle_wake(throttle, now);
	return passage;
}

static bool has_hung_up(struct passage *passage, uint64_t now)
{
	if (!passage->asker || now - passage->looked_at < HANG_UP_PERIOD)
		return false;
	passage->looked_at = now;
	return passage->asker->ops->has_ended(passage->asker);
}

static struct passage *find_impatient(struct throttle *throttle, uint64_t now)
{
	struct passage *passage;
	struct flow *flow;

	DL_FOREACH(throttle->waiting, flow)
		for (int lane = LANE_DATA; lane < LANES; lane++)
			DL_FOREACH(flow->parked[lane], passage)
				if (*passage->is_abandoned || has_hung_up(passage, now) ||
				    (passage->is_loan &&
				     now - passage->held_since > LOAN_WAIT_MOST))
					return passage;
	throttle->swept_at = now;
	return NULL;
}

/* Lowers `*soonest` to the time until one may be due, if none is. */
static struct passage *find_due(struct throttle *throttle, struct flow *flow, uint64_t now,
				uint64_t *soonest)
{
	enum lane lane = flow->favoured ?: LANE_DATA;

	for (int i = 0; i < 2; i++, lane = lane == LANE_DATA ? LANE_METADATA : LANE_DATA) {
		if (!flow->parked[lane])
			continue;

		uint64_t delay = delay_for(throttle, flow, lane, now);

		if (!delay)
			return flow->parked[lane];
		*soonest = min(*soonest, delay);
	}
	return NULL;
}

struct passage *throttle_next(struct throttle *throttle)
{
	uint64_t soonest = SWEEP_PERIOD, rings;
	struct passage *passage = NULL;
	struct flow *flow;

	LOCKED(&throttle->mutex);
	uint64_t now = clock_now();

	if (read(throttle->alarm, &rings, sizeof(rings)) > 0)
		throttle->alarm_at = 0;
	if (now - throttle->swept_at >= SWEEP_PERIOD / 2)
		passage = find_impatient(throttle, now);
	if (passage) {
		passage->bytes = 0;
		enter(throttle, passage);
		return unpark(throttle, passage, now);
	}
	throttle->is_crowded[LANE_DATA] = throttle->is_crowded[LANE_METADATA] = false;
	DL_FOREACH(throttle->waiting, flow) {
		passage = find_due(throttle, flow, now, &soonest);
		if (passage) {
			pay_and_enter(throttle, passage);
			return unpark(throttle, passage, now);
		}
	}
	throttle_wake(throttle, now + soonest);
	return NULL;
}
