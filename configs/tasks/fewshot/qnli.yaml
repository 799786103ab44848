extends: glue/qnli
