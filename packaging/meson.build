subdir('slurm')
