{format: glue, tasks: {task.yaml: {}}}
