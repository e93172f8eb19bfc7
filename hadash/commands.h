/* The subcommands. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

#include "hadash/arguments.h"

int command_ls(int argc, char **argv, struct options *options);
int command_stat(int argc, char **argv, struct options *options);
int command_where(int argc, char **argv, struct options *options);
int command_find(int argc, char **argv, struct options *options);
int command_du(int argc, char **argv, struct options *options);
int command_df(int argc, char **argv, struct options *options);
int command_rm(int argc, char **argv, struct options *options);
int command_layout(int argc, char **argv, struct options *options);
int command_group(int argc, char **argv, struct options *options);
int command_fsck(int argc, char **argv, struct options *options);

int command_stage_in(int argc, char **argv, struct options *options);
int command_stage_out(int argc, char **argv, struct options *options);
int command_drain(int argc, char **argv, struct options *options);
int command_tasks(int argc, char **argv, struct options *options);
int command_wait(int argc, char **argv, struct options *options);
int command_cancel(int argc, char **argv, struct options *options);
