{model: run, tasks: task.yaml, data_dir: ., methods: lmbff, shots: 1, steps: 0}
