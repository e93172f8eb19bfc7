/* The throttle's upkeep: which jobs there are, and what restrains each. */
#include "lwfs/server/sharing/flows.h"

#include <errno.h>
#include <sys/timerfd.h>

/* How long a job may save up for a burst. */
#define LIMIT_SPAN (200 * NS_PER_MS)
#define SHARE_SPAN (20 * NS_PER_MS)

/* Enough for all the files that a user may have open to move at once, with three requests each. */
#define UPKEEP_BURST 200000
#define UPKEEP_RATE 100

/* A server claims a little more than a job has been using, and for a while after it has stopped. */
#define HEADROOM 1.1
#define CLAIM_LIFE (2 * NS_PER_SECOND)
#define USUAL_SPAN (500 * NS_PER_MS)

/* A period of fair shares lasts until every job's rate is known well enough. */
#define PERIOD_LEAST (90 * NS_PER_MS)
#define PERIOD_MOST NS_PER_SECOND
#define REQUESTS_ENOUGH 8
#define REQUESTS_LEAST 2
#define BUSY_RATE 100

int throttle_create(unsigned threads, unsigned servers, struct throttle **result)
{
	AUTO_CLOSE int alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	struct throttle *throttle = alarm < 0 ? NULL : malloc(sizeof(*throttle));

	if (!throttle)
		return -errno;
	*throttle = (struct throttle){
		.alarm = take_fd(&alarm),
		.servers = servers,
		.lane_width = threads - threads / 4,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.period_start = clock_now(),
		.reviewed_at = clock_now(),
	};
	*result = throttle;
	return 0;
}

void throttle_destroy(struct throttle *throttle)
{
	struct limit *limit = throttle->limits;

	HASH_CLEAR(hh, throttle->limits);
	for (struct limit *next; limit; limit = next) {
		next = limit->hh.next;
		free(limit);
	}
	rules_free(&throttle->rules);
	close(throttle->alarm);
	free(throttle);
}

int throttle_alarm(const struct throttle *throttle)
{
	return throttle->alarm;
}

uint64_t throttle_delayed(const struct throttle *throttle)
{
	return throttle->delayed;
}

static struct limit *find_limit(struct throttle *throttle, uint64_t key)
{
	struct limit *limit;

	HASH_FIND(hh, throttle->limits, &key, sizeof(key), limit);
	return limit;
}

static struct limit *limit_of(struct throttle *throttle, const struct rule *rule)
{
	return rule ? find_limit(throttle, rule_key(rule)) : NULL;
}

static void apply_level(struct throttle *throttle, struct flow *flow, uint64_t now)
{
	bucket_set(&flow->share, throttle->level.height * flow->record.weight, SHARE_SPAN, now);
	flow->is_restrained = flow->share.rate > 0 || flow->bandwidth[OF_JOB] ||
			      flow->bandwidth[OF_USER] || flow->ops[OF_JOB] || flow->ops[OF_USER];
}

/* A job's own weight comes before its user's. */
static void apply_rules(struct throttle *throttle, struct flow *flow, uint64_t now)
{
	const struct subject subjects[] = {subject_of_job(flow->id.job), {.uid = flow->id.uid}};
	const struct rules *rules = &throttle->rules;
	const struct rule *weight = NULL;

	for (int i = flow->id.job[0] ? OF_JOB : OF_USER; i < SUBJECTS; i++) {
		flow->bandwidth[i] =
			limit_of(throttle, rules_find(rules, &subjects[i], RULE_BANDWIDTH));
		flow->ops[i] = limit_of(throttle, rules_find(rules, &subjects[i], RULE_OPS));
		weight = weight ?: rules_find(rules, &subjects[i], RULE_WEIGHT);
	}
	flow->record.weight = weight ? (double)weight->value : 1;
	apply_level(throttle, flow, now);
}

static void share_equally(struct throttle *throttle, struct limit *limit, uint64_t now)
{
	bucket_set(&limit->bucket, (double)limit->value / throttle->servers, LIMIT_SPAN, now);
}

static int enforce(struct throttle *throttle, const struct rule *rule, uint64_t now)
{
	struct limit *limit = limit_of(throttle, rule);

	if (!limit) {
		limit = calloc(1, sizeof(*limit));
		if (!limit)
			return -ENOMEM;
		limit->key = rule_key(rule);
		limit->upkeep = (struct bucket){UPKEEP_RATE, UPKEEP_BURST, UPKEEP_BURST, now};
		HASH_ADD(hh, throttle->limits, key, sizeof(limit->key), limit);
	}
	limit->is_in_force = true;
	if (limit->value != rule->value) {
		limit->value = rule->value;
		share_equally(throttle, limit, now);
	}
	return 0;
}

int throttle_obey(struct throttle *throttle, const struct rules *rules)
{
	struct limit *limit, *next;
	struct rules copy;
	int error = rules_merge(rules, &(struct rules){0}, &copy);

	if (error)
		return error;

	LOCKED(&throttle->mutex);
	uint64_t now = clock_now();

	rules_free(&throttle->rules);
	throttle->rules = copy;
	for (const struct rule *rule = copy.list; rule < copy.list + copy.count; rule++)
		if (rule->value && (rule->kind == RULE_BANDWIDTH || rule->kind == RULE_OPS))
			error = enforce(throttle, rule, now) ?: error;
	for (struct flow *flow = throttle->flows; flow; flow = flow->hh.next)
		apply_rules(throttle, flow, now);
	HASH_ITER(hh, throttle->limits, limit, next) {
		if (limit->is_in_force) {
			limit->is_in_force = false;
			continue;
		}
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it can't follow the table's links */
		HASH_DEL(throttle->limits, limit);
		free(limit);
	}
	throttle_wake(throttle, now);
	return error;
}

int throttle_join(struct throttle *throttle, struct passage *passage, const char *job, uint32_t uid,
		  const atomic_bool *is_abandoned)
{
	struct subject id = subject_of_job(job);
	struct flow *flow;

	id.uid = uid;

	LOCKED(&throttle->mutex);
	HASH_FIND(hh, throttle->flows, &id, sizeof(id), flow);
	if (!flow) {
		flow = calloc(1, sizeof(*flow));
		if (!flow)
			return -ENOMEM;
		flow->id = id;
		apply_rules(throttle, flow, clock_now());
		HASH_ADD(hh, throttle->flows, id, sizeof(id), flow);
	}
	flow->connections++;
	*passage = (struct passage){.flow = flow, .is_abandoned = is_abandoned};
	return 0;
}

void throttle_leave(struct throttle *throttle, struct passage *passage)
{
	struct flow *flow = passage->flow;

	LOCKED(&throttle->mutex);
	if (--flow->connections)
		return;
	HASH_DEL(throttle->flows, flow);
	free(flow);
}

/* A job that is held up by a limit may take long to be known, and would not gain anyway. */
static bool period_is_over(struct throttle *throttle, uint64_t length)
{
	bool all_are_known = true;

	for (struct flow *flow = throttle->flows; flow; flow = flow->hh.next) {
		flow->was_present |= flow->running || flow_has_parked(flow);
		if (flow->was_present && !flow->record.is_limited &&
		    flow->requests < REQUESTS_ENOUGH)
			all_are_known = false;
	}
	return length >= (all_are_known ? PERIOD_LEAST : PERIOD_MOST);
}

/* One whose requests are few and quick does not suffer from the others. */
static bool is_at_work(const struct flow *flow, uint64_t requests, uint64_t length)
{
	if (flow->was_present)
		return requests >= REQUESTS_LEAST;
	return (double)requests >= BUSY_RATE * seconds_of(length);
}

static void review_shares(struct throttle *throttle, uint64_t now)
{
	uint64_t length = now - throttle->period_start;
	size_t count = 0;

	if (!period_is_over(throttle, length))
		return;

	AUTO_FREE struct contender *jobs = calloc(HASH_COUNT(throttle->flows) + 1, sizeof(*jobs));

	for (struct flow *flow = throttle->flows; flow; flow = flow->hh.next) {
		struct contender *record = &flow->record;
		double work = (double)atomic_exchange(&flow->work, 0);
		uint64_t requests = atomic_exchange(&flow->requests, 0);

		record->before = record->rate;
		record->rate = is_at_work(flow, requests, length) ? work / seconds_of(length) : 0;
		if (jobs && record->rate > 0)
			jobs[count++] = *record;
		flow->was_present = record->was_held = record->is_limited = false;
	}
	throttle->period_start = now;
	level_review(&throttle->level, jobs, count);
	for (struct flow *flow = throttle->flows; flow; flow = flow->hh.next)
		apply_level(throttle, flow, now);
	throttle_wake(throttle, now);
}

size_t throttle_review(struct throttle *throttle, struct claim claims[RULES_MAX])
{
	size_t count = 0;

	LOCKED(&throttle->mutex);
	uint64_t now = clock_now();
	double elapsed = seconds_of(now - throttle->reviewed_at), span = seconds_of(USUAL_SPAN);

	throttle->reviewed_at = now;
	review_shares(throttle, now);
	for (struct limit *limit = throttle->limits; limit; limit = limit->hh.next) {
		limit->usual = max((limit->usual * span + limit->used) / (span + elapsed), 0.0);

		double wanted = min(HEADROOM * limit->usual, (double)limit->value) * CLAIM_SCALE;

		if (!limit->used_at || now - limit->used_at > CLAIM_LIFE)
			share_equally(throttle, limit, now);
		else
			claims[count++] =
				(struct claim){limit->key, limit->value,
					       limit->was_awaited ? CLAIM_ALL : (uint64_t)wanted};
		limit->used = 0;
		limit->was_awaited = false;
	}
	return count;
}

void throttle_grant(struct throttle *throttle, const struct claim *claims, size_t count)
{
	LOCKED(&throttle->mutex);
	uint64_t now = clock_now();

	for (const struct claim *claim = claims; claim < claims + count; claim++) {
		struct limit *limit = find_limit(throttle, claim->key);
		double rate = (double)max(claim->rate, UINT64_C(1)) / CLAIM_SCALE;

		if (limit && limit->value == claim->limit)
			bucket_set(&limit->bucket, min(rate, (double)limit->value), LIMIT_SPAN,
				   now);
	}
	throttle_wake(throttle, now);
}
