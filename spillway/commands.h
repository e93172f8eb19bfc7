/*
 * The subcommands. Each gets its own name as argv[0], and `config` from a -c that came before that
 * name, or NULL. Each returns the exit status.
 */
#pragma once

int command_up(int argc, char **argv, const char *config);
int command_down(int argc, char **argv, const char *config);
int command_status(int argc, char **argv, const char *config);
int command_drain(int argc, char **argv, const char *config);
int command_qos(int argc, char **argv, const char *config);
int command_assign(int argc, char **argv, const char *config);
int command_top(int argc, char **argv, const char *config);
int command_report(int argc, char **argv, const char *config);
int command_run(int argc, char **argv, const char *config);
int command_job(int argc, char **argv, const char *config);
int command_env(int argc, char **argv, const char *config);
