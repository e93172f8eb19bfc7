#include "hadash/orders.h"

#include "hadash/output.h"

int trouble_print(const char *prefix, struct wire body)
{
	struct trouble trouble = {0};

	code_trouble((struct codec){&body, true}, &trouble);

	const char *cause = trouble.text ?: strerror(body.failed ? EPROTO : (int)trouble.error);

	if (trouble.path)
		log_error("%s%s: %s", prefix, trouble.path, cause);
	else
		log_error("%s", cause);
	return EXIT_FAILURE;
}

int crew_open(struct crew *crew, struct site *site)
{
	const struct config *config = &site->fs->config;
	uint8_t room[4 * KIB];
	struct wire members = wire_over(room, sizeof(room));
	int error = order_ask(&site->fs->bridge, ORDER_MEMBERS, (struct wire){0}, &members);

	*crew = (struct crew){0};
	if (error)
		return complain(config->hadafs.group, error);
	crew->count = wire_left(&members) / sizeof(uint32_t);
	crew->hands = must_have(calloc(crew->count + 1, sizeof(*crew->hands)));
	for (struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
		hand->number = wire_get32(&members);
		hand->error = bridge_open_at(&hand->bridge, config, hand->number, &hand->problem);
		hand->is_connected = !hand->error;
	}
	return 0;
}

void crew_close(struct crew *crew)
{
	for (size_t i = 0; i < crew->count; i++)
		if (crew->hands[i].is_connected)
			bridge_close(&crew->hands[i].bridge);
	free(crew->hands);
}

struct errand {
	struct hand *hand;
	enum order order;
	struct wire given;
	crew_taker *take;
	void *context;
	pthread_mutex_t *turn;
	pthread_t thread;
	bool has_thread;
};

static int take_in_turn(void *context, uint32_t kind, struct wire body)
{
	struct errand *errand = context;

	LOCKED(errand->turn);
	return errand->take(errand->context, errand->hand, kind, body);
}

static void *run_errand(void *context)
{
	struct errand *errand = context;
	struct hand *hand = errand->hand;

	hand->error =
		order_stream(&hand->bridge, errand->order, errand->given, take_in_turn, errand);
	problem_set(&hand->problem, 0, "%s",
		    hand->error == -EIO ? "it went away" : strerror(abs(hand->error)));
	return NULL;
}

void crew_stream(struct crew *crew, enum order order, struct wire given, crew_taker *take,
		 void *context)
{
	struct errand *errands = must_have(calloc(crew->count + 1, sizeof(*errands)));
	pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

	for (size_t i = 0; i < crew->count; i++) {
		struct errand *errand = &errands[i];

		if (!crew->hands[i].is_connected)
			continue;
		*errand = (struct errand){&crew->hands[i], order,	 given, take,
					  context,	   .turn = &turn};
		errand->has_thread = !pthread_create(&errand->thread, NULL, run_errand, errand);
		if (!errand->has_thread)
			run_errand(errand);
	}
	for (size_t i = 0; i < crew->count; i++)
		if (errands[i].has_thread)
			pthread_join(errands[i].thread, NULL);
	free(errands);
}

int crew_complain(const struct crew *crew, const char *consequence)
{
	int status = 0;

	for (const struct hand *hand = crew->hands; hand < crew->hands + crew->count; hand++) {
		if (!hand->error)
			continue;
		log_error("%s: hadafsd-%u: %s", consequence, hand->number, hand->problem.text);
		status = EXIT_FAILURE;
	}
	return status;
}
