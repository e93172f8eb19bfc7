/* The level of fair shares, against a model of a server whose rates are measured with noise. */
#include "lwfs/server/sharing/level.h"
#include "tests/unit/unit.h"

#define CAPACITY 1000.0
#define PERIODS 2000
#define JOBS_MAX 8

struct job {
	double processes; /* by which the server divides itself */
	double appetite;  /* the most that it can do */
	double weight;
	bool is_limited;
	double mean; /* the outcome */
};

static void divide(const struct job *jobs, size_t count, double height, struct contender *records)
{
	double low = 0, high = CAPACITY;

	for (int step = 0; step < 40; step++) {
		double each = (low + high) / 2, total = 0;

		for (size_t i = 0; i < count; i++) {
			double able = min(each * jobs[i].processes, jobs[i].appetite);

			records[i].was_held = height > 0 && able > height * jobs[i].weight;
			records[i].rate = records[i].was_held ? height * jobs[i].weight : able;
			total += records[i].rate;
		}
		*(total > CAPACITY ? &high : &low) = each;
	}
}

static void simulate(struct job *jobs, size_t count)
{
	struct contender records[JOBS_MAX] = {0};
	struct dice dice = dice_start();
	struct level level = {0};

	for (int period = 0; period < PERIODS; period++) {
		for (size_t i = 0; i < count; i++)
			records[i] = (struct contender){jobs[i].weight, .before = records[i].rate,
							.is_limited = jobs[i].is_limited};
		divide(jobs, count, level.height, records);
		for (size_t i = 0; i < count; i++) {
			jobs[i].mean += records[i].rate / PERIODS;
			if (!records[i].was_held)
				records[i].rate *= 0.9 + dice_throw(&dice, 201) / 1000.0;
		}
		level_review(&level, records, count);
	}
}

#define assert_mean(job, least, most) assert_in_range((uintmax_t)(job).mean, least, most)

static void one_process_gets_about_as_much_as_sixteen(void **state UNUSED)
{
	struct job jobs[] = {{16, CAPACITY, .weight = 1}, {1, CAPACITY, .weight = 1}};

	simulate(jobs, 2);
	assert_mean(jobs[1], 430, 520);
	assert_true(jobs[0].mean + jobs[1].mean > 0.95 * CAPACITY);
}

static void shares_follow_weights(void **state UNUSED)
{
	struct job jobs[] = {{64, CAPACITY, .weight = 1},
			     {8, CAPACITY, .weight = 1},
			     {1, CAPACITY, .weight = 2}};

	simulate(jobs, 3);
	assert_mean(jobs[0], 220, 320);
	assert_mean(jobs[1], 220, 320);
	assert_mean(jobs[2], 380, 520);
}

static void a_share_that_is_not_used_goes_to_the_others(void **state UNUSED)
{
	struct job jobs[] = {{64, CAPACITY, .weight = 1}, {1, 200, .weight = 1}};

	simulate(jobs, 2);
	assert_mean(jobs[0], 680, 830);
	assert_mean(jobs[1], 170, 200);
}

static void a_job_that_would_not_gain_costs_little(void **state UNUSED)
{
	struct job jobs[] = {{16, 900, .weight = 1}, {1, 20, .weight = 1}};

	simulate(jobs, 2);
	assert_mean(jobs[0], 880, 900);
}

static void a_job_under_a_limit_costs_nothing(void **state UNUSED)
{
	struct job jobs[] = {{1, 900.5, .weight = 1}, {16, 20, .weight = 1, .is_limited = true}};

	simulate(jobs, 2);
	assert_mean(jobs[0], 900, 900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_process_gets_about_as_much_as_sixteen),
		cmocka_unit_test(shares_follow_weights),
		cmocka_unit_test(a_share_that_is_not_used_goes_to_the_others),
		cmocka_unit_test(a_job_that_would_not_gain_costs_little),
		cmocka_unit_test(a_job_under_a_limit_costs_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
