extends: glue/mnli
