extends: glue/snli
