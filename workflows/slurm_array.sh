#!/bin/bash
# Classify a batch as a SLURM job array, with no Dask scheduler:
#
#   sbatch --wait workflows/slurm_array.sh model.json tiles/ maps/
#   rsfeature classify model.json tiles/ -o maps/    # writes any missing maps, and the complete summary
#
# The array indices must start at 0. rsfeature starts a thread for each CPU of the task.
#SBATCH --job-name=rsfeature
#SBATCH --array=0-7
#SBATCH --cpus-per-task=4
#SBATCH --mem=2G
#SBATCH --time=01:00:00

exec rsfeature classify "$1" "$2" -o "$3" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
