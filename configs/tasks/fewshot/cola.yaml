extends: glue/cola
