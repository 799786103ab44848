extends: glue/rte
