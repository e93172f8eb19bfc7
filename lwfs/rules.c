#include "lwfs/rules.h"

#include <assert.h>
#include <errno.h>
#include <xxhash.h>

#define RULES_MAGIC 0x454c5552 /* "RULE" */
#define RULE_SIZE_MAX (2 + JOB_NAME_SIZE + 24 + sizeof(struct server_set))

static_assert(32 + RULES_MAX * RULE_SIZE_MAX <= IO_MAX, "all rules go in one message");

void rules_free(struct rules *rules)
{
	free(rules->list);
	*rules = (struct rules){0};
}

struct subject subject_of_job(const char *job)
{
	struct subject subject = {0};

	memcpy(subject.job, job, strnlen(job, sizeof(subject.job) - 1));
	return subject;
}

static int order_of(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

int subject_compare(const struct subject *a, const struct subject *b)
{
	return strcmp(a->job, b->job) ?: order_of(a->uid, b->uid);
}

static int by_topic(const void *first, const void *second)
{
	const struct rule *a = first, *b = second;

	return subject_compare(&a->subject, &b->subject) ?: order_of(a->kind, b->kind);
}

/* Those most worth keeping come first. */
static int by_worth(const void *first, const void *second)
{
	const struct rule *a = first, *b = second;

	return order_of(!a->value, !b->value) ?: order_of(b->made, a->made) ?: by_topic(a, b);
}

const struct rule *rules_find(const struct rules *rules, const struct subject *subject,
			      enum rule_kind kind)
{
	struct rule wanted = {.subject = *subject, .kind = kind};
	const struct rule *found =
		rules->count ? bsearch(&wanted, rules->list, rules->count, sizeof(wanted), by_topic)
			     : NULL;

	return found && found->value ? found : NULL;
}

size_t rules_in_force(const struct rules *rules)
{
	size_t count = 0;

	for (size_t i = 0; i < rules->count; i++)
		count += rules->list[i].value != 0;
	return count;
}

/* Two that were made at the same time are told apart alike everywhere. */
static const struct rule *later_of(const struct rule *a, const struct rule *b)
{
	int order = order_of(a->made, b->made) ?: order_of(a->value, b->value);

	for (size_t i = 0; !order && i < ARRAY_SIZE(a->forwarders.words); i++)
		order = order_of(a->forwarders.words[i], b->forwarders.words[i]);
	return order > 0 ? a : b;
}

int rules_merge(const struct rules *a, const struct rules *b, struct rules *merged)
{
	struct rule *list = calloc(a->count + b->count + 1, sizeof(*list));
	size_t count = 0;

	if (!list)
		return -ENOMEM;
	for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
		int order = i == a->count   ? 1
			    : j == b->count ? -1
					    : by_topic(&a->list[i], &b->list[j]);

		if (order)
			list[count++] = order < 0 ? a->list[i++] : b->list[j++];
		else
			list[count++] = *later_of(&a->list[i++], &b->list[j++]);
	}
	if (count > RULES_MAX) {
		qsort(list, count, sizeof(*list), by_worth);
		count = RULES_MAX;
		qsort(list, count, sizeof(*list), by_topic);
	}
	*merged = (struct rules){list, count};
	return 0;
}

int rules_absorb(struct rules *rules, const struct rules *more)
{
	struct rules merged;
	int error = rules_merge(rules, more, &merged);

	if (error)
		return error;
	rules_free(rules);
	*rules = merged;
	return 0;
}

static void code_rule(struct codec codec, struct rule *rule)
{
	const char *job = rule->subject.job;

	code_string(codec, &job);
	if (!job || strlen(job) >= JOB_NAME_SIZE)
		codec.wire->failed = true;
	else if (codec.reading)
		rule->subject = subject_of_job(job);
	code32(codec, &rule->subject.uid);
	code32(codec, &rule->kind);
	code64(codec, &rule->made);
	code64(codec, &rule->value);
	if (rule->kind == RULE_FORWARDERS && rule->value)
		code_server_set(codec, &rule->forwarders);
}

static uint64_t hash_rule(struct rule rule, uint64_t seed)
{
	uint8_t bytes[RULE_SIZE_MAX];
	struct wire wire = wire_over(bytes, sizeof(bytes));

	code_rule((struct codec){&wire, false}, &rule);
	return XXH3_64bits_withSeed(bytes, wire_used(&wire), seed);
}

uint64_t rules_digest(const struct rules *rules)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < rules->count; i++)
		digest = hash_rule(rules->list[i], digest);
	return digest;
}

uint64_t rule_key(const struct rule *rule)
{
	return hash_rule((struct rule){.subject = rule->subject, .kind = rule->kind}, 0);
}

void rules_put(struct wire *wire, const struct rules *rules)
{
	wire_put32(wire, RULES_MAGIC);
	wire_put32(wire, RULES_FORMAT);
	wire_put32(wire, (uint32_t)rules->count);
	for (size_t i = 0; i < rules->count; i++)
		code_rule((struct codec){wire, false}, &rules->list[i]);
	wire_put64(wire, rules_digest(rules));
}

static bool is_sound(const struct rule *rule)
{
	if ((rule->subject.job[0] && rule->subject.uid) || rule->made > (uint64_t)INT64_MAX)
		return false;
	switch (rule->kind) {
	case RULE_BANDWIDTH:
		return !rule->value ||
		       (rule->value >= BANDWIDTH_LEAST && rule->value <= BANDWIDTH_MOST);
	case RULE_OPS:
		return rule->value <= OPS_MOST;
	case RULE_WEIGHT:
		return rule->value <= WEIGHT_MOST;
	case RULE_FORWARDERS:
		return rule->subject.job[0] && rule->value == server_set_count(&rule->forwarders);
	default:
		return false;
	}
}

int rules_get(struct wire *wire, struct rules *rules)
{
	AUTO_RULES struct rules found = {0};
	uint32_t magic = wire_get32(wire), format = wire_get32(wire), count = wire_get32(wire);

	if (magic == RULES_MAGIC && format > RULES_FORMAT)
		return -EPROTONOSUPPORT;
	if (magic != RULES_MAGIC || format != RULES_FORMAT || count > RULES_MAX)
		return -EPROTO;
	found.list = calloc(count + 1, sizeof(*found.list));
	if (!found.list)
		return -ENOMEM;
	for (; found.count < count; found.count++) {
		struct rule *rule = &found.list[found.count];

		code_rule((struct codec){wire, true}, rule);
		if (wire->failed || !is_sound(rule) ||
		    (found.count && by_topic(rule - 1, rule) >= 0))
			return -EPROTO;
	}
	if (wire_get64(wire) != rules_digest(&found) || !wire_finished(wire))
		return -EPROTO;
	*rules = found;
	found.list = NULL;
	return 0;
}
