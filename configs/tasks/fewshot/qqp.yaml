extends: glue/qqp
